// Pages through the API at $API with one provider's own library, and prints the key of each event that it lists.

import { createAppAuth } from "@octokit/auth-app";
import { Octokit } from "@octokit/rest";
import { Paddle } from "@paddle/paddle-node-sdk";
import Stripe from "stripe";

const { API, TOKEN, APP_KEY, SINCE } = process.env;
const since = new Date(SINCE);

/** Also has the oldest delivery sent again. */
async function github(octokit, list, redeliver, hook) {
  const attempts = await octokit.paginate(list, { ...hook, per_page: 100 });
  await redeliver({ ...hook, delivery_id: attempts.at(-1).id });
  return attempts.filter((attempt) => new Date(attempt.delivered_at) >= since).map((attempt) => attempt.guid);
}

async function keys(list, keyOf) {
  const found = [];
  for await (const item of list) found.push(keyOf(item));
  return found;
}

const listers = {
  stripe() {
    const { hostname, port } = new URL(API);
    const stripe = new Stripe(TOKEN, { host: hostname, port, protocol: "http", telemetry: false });
    return keys(stripe.events.list({ limit: 100, created: { gte: Math.floor(since / 1000) } }), (event) => event.id);
  },
  paddle() {
    const query = { perPage: 200, notificationSettingId: ["ntfset_01ours"], from: since.toISOString() };
    return keys(new Paddle(TOKEN, { environment: API }).notifications.list(query), ({ payload }) => payload.eventId);
  },
  repository() {
    const octokit = new Octokit({ baseUrl: API, auth: TOKEN });
    const { listWebhookDeliveries, redeliverWebhookDelivery } = octokit.rest.repos;
    const hook = { owner: "acme", repo: "shop", hook_id: 123 };
    return github(octokit, listWebhookDeliveries, redeliverWebhookDelivery, hook);
  },
  organisation() {
    const octokit = new Octokit({ baseUrl: API, auth: TOKEN });
    const { listWebhookDeliveries, redeliverWebhookDelivery } = octokit.rest.orgs;
    return github(octokit, listWebhookDeliveries, redeliverWebhookDelivery, { org: "acme", hook_id: 123 });
  },
  app() {
    const octokit = new Octokit({ baseUrl: API, authStrategy: createAppAuth, auth: { appId: 7, privateKey: APP_KEY } });
    const { listWebhookDeliveries, redeliverWebhookDelivery } = octokit.rest.apps;
    return github(octokit, listWebhookDeliveries, redeliverWebhookDelivery, {});
  },
};

console.log((await listers[process.argv[2]]()).join("\n"));
