use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Error, Operation, Result};
use crate::config::{Config, HeaderText, HttpTarget, Target};
use crate::delivery::{Parcel, forwarded_request};
use crate::model::{Event, Request};
use crate::store::events;

/// A larger body is piped from `hookbox show --body` rather than written out.
const LONGEST_INLINE: usize = 32 * 1024;

/// A shell command that sends an event as hookbox would now: to its first HTTP destination, or else to hookbox itself.
/// It holds a fresh signature, and no secret: a URL that may hold one is left to the variable `URL`.
#[derive(Serialize, Deserialize)]
pub struct Curl {
    pub event: String,
    /// How to run hookbox in the user's shell.
    pub program: Vec<String>,
}

impl Operation for Curl {
    const NAME: &str = "curl";
    type Output = String;

    fn run(self, admin: &Admin) -> Result<String> {
        let (event, opened) = admin.open_event(&self.event)?;
        let (config, store) = (admin.inbox.config(), &admin.inbox.store);
        let endpoint = config.endpoint(&event.source).ok().map(|(_, endpoint)| endpoint);
        let credentials = config.credentials(&event.source).ok();
        let (now, credentials) = (store.now(), credentials.as_ref());
        let parcel = Parcel { event: &event, opened: &opened, attempt: 1, replay: 0, now, endpoint, credentials };

        let summary = store.read(|db| events::summary(db, event.seq))?;
        let mut words = vec!["curl -g".to_owned()];
        let (mut request, site) = match summary.and_then(|event| first_http(&config, &event)) {
            Some(target) => {
                let socket = target.unix_socket.as_ref().map(|path| path.as_os_str().as_bytes());
                words.extend(socket.map(|path| format!("--unix-socket {}", quote(path))));
                (without_own_headers(&parcel, &target)?, shown_site(&target))
            }
            None => {
                let scheme = if config.tls.is_some() { "https" } else { "http" };
                let listen = admin.server.map_or(config.listen, |server| server.listen);
                (parcel.request(), Some(format!("{scheme}://{listen}")))
            }
        };
        if let Some(endpoint) = endpoint {
            endpoint.provider.strip_credentials(&mut request);
        }
        words.extend(arguments(&request, site));

        let plain = event.place.envelope(&opened.plain);
        let body = if request.body.len() <= LONGEST_INLINE && admin.masked(&event.source, plain.clone()) == plain {
            printf(&request.body)
        } else {
            let program: Vec<_> = self.program.iter().map(|word| quote(word.as_bytes())).collect();
            format!("{} show {} --body", program.join(" "), event.seq)
        };
        Ok(format!("{body} | {}", words.join(" \\\n  ")))
    }
}

fn first_http(config: &Config, event: &Event) -> Option<Arc<HttpTarget>> {
    event.deliveries.iter().find_map(|delivery| {
        let destination = config.destinations.get(&delivery.destination)?;
        if let Ok(Target::Http(target)) = config.target(destination) { Some(target) } else { None }
    })
}

/// A destination's fixed headers are where its credentials go.
fn without_own_headers(parcel: &Parcel, target: &HttpTarget) -> Result<Request> {
    let mut request = forwarded_request(parcel, target).map_err(Error::Failed)?;
    let fixed = target.headers.iter().filter(|(name, text)| name != "host" && matches!(text, HeaderText::Fixed(_)));
    request.remove_headers(|name| name == "authorization" || fixed.clone().any(|(own, _)| own == name));
    Ok(request)
}

/// `None` for a URL that may hold a secret: one kept out of the file, on another machine, or with a query.
fn shown_site(target: &HttpTarget) -> Option<String> {
    let has_query = target.url.path_and_query.to_string().contains('?');
    let site = &target.url.site;
    (!has_query && !target.path_may_be_secret).then(|| format!("{}://{}", site.scheme(), site.authority))
}

fn arguments(request: &Request, site: Option<String>) -> Vec<String> {
    let query = if request.query.is_empty() { String::new() } else { format!("?{}", request.query) };
    let url = site.map_or_else(
        || r#""${URL:?set it to the URL of the destination}""#.to_owned(),
        |site| quote(format!("{site}{}{query}", request.path).as_bytes()),
    );
    let mut words = vec![format!("-X {} {url}", quote(request.method.as_str().as_bytes()))];
    for (name, value) in &request.headers {
        if !matches!(name.as_str(), "content-length" | "transfer-encoding") {
            words.push(format!("-H {}", quote(&[name.as_ref(), b": ".as_slice(), value.as_bytes()].concat())));
        }
    }
    words.push("--data-binary @-".to_owned());
    words
}

/// One word of a POSIX shell command, with no control character in its text.
fn quote(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("\"$({})\"", printf(bytes)),
    }
}

/// A command that prints exactly `bytes`.
fn printf(bytes: &[u8]) -> String {
    let escape = |(index, &byte): (usize, &u8)| match byte {
        b'%' => "%%".to_owned(),
        b'\\' => r"\\".to_owned(),
        b'\n' => r"\n".to_owned(),
        // A leading dash would be taken for an option.
        b' '..=b'~' if byte != b'\'' && (index, byte) != (0, b'-') => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("printf '{}'", bytes.iter().enumerate().map(escape).collect::<String>())
}
