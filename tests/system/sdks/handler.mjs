// A webhook handler for six providers, each checked by that provider's own library as its guide shows.
// It prints its port, then answers 200 to what the library accepts and 400, with the reason, to the rest.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { LinearWebhookClient } from "@linear/sdk/webhooks";
import { verify } from "@octokit/webhooks-methods";
import bolt from "@slack/bolt";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";
import twilio from "twilio";

const secret = process.env.SECRET;

const checks = {
  stripe: ({ headers }, body) => Stripe.webhooks.constructEvent(body, headers["stripe-signature"], secret),
  github: ({ headers }, body) => verify(secret, body, headers["x-hub-signature-256"]),
  linear: ({ headers }, body) => new LinearWebhookClient(secret).verify(Buffer.from(body), headers["linear-signature"]),
  standard: ({ headers }, body) => new Webhook(secret).verify(body, headers),
  slack: ({ headers }, body) =>
    bolt.isValidSlackRequest({
      signingSecret: secret,
      body,
      headers: { ...headers, "x-slack-request-timestamp": Number(headers["x-slack-request-timestamp"]) },
    }),
  twilio: ({ headers, url }, body) =>
    twilio.validateRequest(
      secret,
      headers["x-twilio-signature"],
      `${headers["x-forwarded-proto"]}://${headers.host}${url}`,
      Object.fromEntries(new URLSearchParams(body)),
    ),
};

const server = createServer(async (request, response) => {
  try {
    const provider = request.url.split("?")[0].split("/").pop();
    if (!(await checks[provider](request, await text(request)))) throw new Error("wrong signature");
    response.end();
  } catch (error) {
    response.writeHead(400).end(error.message);
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
