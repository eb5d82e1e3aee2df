//! The presets that are built into the binary.

macro_rules! presets {
    ($($name:ident)*) => { &[$((stringify!($name), include_str!(concat!("presets/", stringify!($name), ".toml")))),*] };
}

const PRESETS: &[(&str, &str)] = presets! {
    adyen asaas basic bitbucket discord evolution gitea github gitlab gocardless hmac hotmart hubspot lemonsqueezy
    line linear mailgun mercadopago messenger msgraph none paddle paystack postmark razorpay sendgrid shopify slack
    square standard stripe svix telegram telnyx token twilio twitch waha whatsapp woocommerce zoom
};

/// In alphabetical order.
pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

/// A preset's commented TOML.
pub fn preset_text(name: &str) -> Option<&'static str> {
    PRESETS.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}
