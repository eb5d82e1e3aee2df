"""Webhook handlers on stock pywa and on SendGrid's own verifier.

It prints its port, then a line of JSON for each event that a library hands over.
"""

import json
import os

from flask import Flask, request
from pywa import WhatsApp, handlers, types
from sendgrid.helpers.eventwebhook import EventWebhook, EventWebhookHeader
from werkzeug.serving import make_server

app = Flask(__name__)
sendgrid = EventWebhook(os.environ["SENDGRID_KEY"])
whatsapp = WhatsApp(
    phone_id="100",
    server=app,
    webhook_endpoint="/hooks/whatsapp",
    verify_token="unused",
    app_secret=os.environ["SECRET"],
)


def message(_: WhatsApp, message: types.Message) -> None:
    print(json.dumps(f"{message.from_user.name}: {message.text}"))


def status(_: WhatsApp, status: types.MessageStatus[str]) -> None:
    print(json.dumps(f"{status.from_user.name} has {status.status.value}"))


@app.post("/hooks/sendgrid")
def email_events() -> tuple[str, int]:
    signature = request.headers.get(EventWebhookHeader.SIGNATURE, "")
    timestamp = request.headers.get(EventWebhookHeader.TIMESTAMP, "")
    if not sendgrid.verify_signature(request.get_data(as_text=True), signature, timestamp):
        return "wrong signature", 403
    for event in request.get_json():
        print(json.dumps(event["sg_event_id"]))
    return "", 200


if __name__ == "__main__":
    whatsapp.add_handlers(handlers.MessageHandler(message), handlers.MessageStatusHandler(status))
    server = make_server("127.0.0.1", 0, app)
    print(server.server_port)
    server.serve_forever()
