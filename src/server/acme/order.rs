//! One order, from the account to the certificate (RFC 8555).

use std::time::Duration;

use anyhow::{Context, bail};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeStatus, ChallengeType, Error, Identifier, Key, NewAccount, NewOrder, Order,
    OrderStatus, Problem, RetryPolicy,
};
use rcgen::{CertificateParams, DistinguishedName, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::client::Client;
use super::resolver::Resolver;
use super::stored::StoredFile;
use crate::config::tls::Acme;

const POLLING: RetryPolicy =
    RetryPolicy::new().initial_delay(Duration::from_millis(500)).backoff(1.25).timeout(Duration::from_mins(5));

/// The server could not reach hookbox under one of the names, and says why.
#[derive(Debug, thiserror::Error)]
#[error("the challenge failed: {0}")]
pub struct ChallengeFailed(String);

/// A new key and its certificate's chain, as PEM.
pub async fn certificate(
    acme: &Acme,
    client: &Client,
    account_key: &StoredFile,
    resolver: &Resolver,
) -> anyhow::Result<String> {
    let account = account(acme, client, account_key).await?;
    let names: Vec<_> = acme.domains.iter().cloned().map(Identifier::Dns).collect();
    let mut order = account.new_order(&NewOrder::new(&names)).await?;
    start_challenges(&mut order, resolver).await?;
    let polled = order.poll_ready(&POLLING).await;
    if order.state().status == OrderStatus::Invalid {
        bail!(explain_invalid(&mut order).await?);
    }
    polled?;

    let (mut params, key) =
        (CertificateParams::new(acme.domains.clone())?, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?);
    params.distinguished_name = DistinguishedName::new();
    order.finalize_csr(params.serialize_request(&key)?.der()).await?;
    Ok(format!("{}\n{}", key.serialize_pem(), order.poll_certificate(&POLLING).await?))
}

async fn account(acme: &Acme, client: &Client, file: &StoredFile) -> anyhow::Result<Account> {
    let (builder, directory) = (Account::builder_with_http(Box::new(client.clone())), acme.directory.clone());
    if let Some(stored) = file.read()?.map(PrivatePkcs8KeyDer::from) {
        match Key::from_pkcs8_der(stored.clone_key()) {
            Ok(key) => return Ok(builder.create_from_key((key, stored.into()), directory).await?.0),
            Err(_) => tracing::warn!("the ACME account's key is damaged; opening a new account"),
        }
    }
    let contact = acme.contact();
    let contact = contact.as_deref();
    let new = NewAccount { contact: contact.as_slice(), terms_of_service_agreed: true, only_return_existing: false };
    let (account, credentials) = builder.create(&new, directory, None).await?;
    file.write(credentials.private_key().secret_pkcs8_der())?;
    Ok(account)
}

/// Posts each challenge once. From then on only the order is polled.
async fn start_challenges(order: &mut Order, resolver: &Resolver) -> anyhow::Result<()> {
    let mut authorizations = order.authorizations();
    while let Some(authorization) = authorizations.next().await {
        let mut authorization = authorization?;
        if authorization.status != AuthorizationStatus::Pending {
            continue;
        }
        let challenge = authorization.challenge(ChallengeType::TlsAlpn01);
        let mut challenge = challenge.context("the server offers no TLS-ALPN-01 challenge")?;
        resolver.add_challenge(challenge.identifier().to_string(), challenge.key_authorization().digest().as_ref())?;
        if challenge.status != ChallengeStatus::Pending {
            continue;
        }
        match challenge.set_ready().await {
            // 409: an order from before a restart has posted it, and the server is still validating.
            Ok(()) | Err(Error::Api(Problem { status: Some(409), .. })) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// An order says only that it is invalid. The cause is in its challenges.
async fn explain_invalid(order: &mut Order) -> anyhow::Result<ChallengeFailed> {
    let mut problems = Vec::new();
    let mut authorizations = order.authorizations();
    while let Some(authorization) = authorizations.next().await {
        let mut authorization = authorization?;
        let challenges = &authorization.refresh().await?.challenges;
        problems.extend(challenges.iter().filter_map(|challenge| challenge.error.clone()));
    }
    if problems.is_empty() {
        problems.extend(order.state().error.clone());
    }
    let causes: Vec<_> = problems.iter().map(|it| it.detail.clone().unwrap_or_else(|| it.to_string())).collect();
    Ok(ChallengeFailed(if causes.is_empty() { "the server gives no cause".to_owned() } else { causes.join("; ") }))
}
