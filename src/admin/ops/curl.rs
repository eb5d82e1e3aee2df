use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Error, Operation, Result};
use crate::config::{HeaderText, Target};
use crate::delivery::{Parcel, forwarded_request};
use crate::model::Request;
use crate::store::events;

/// A larger body is piped from `hookbox show --body` rather than written out.
const LONGEST_INLINE: usize = 32 * 1024;

/// A shell command that sends an event as hookbox would now: to its first HTTP destination, or else to hookbox itself.
/// It holds a fresh signature, and no secret.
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
        let config = admin.inbox.config();
        let endpoint = config.endpoint(&event.source).ok().map(|(_, endpoint)| endpoint);
        let credentials = config.credentials(&event.source).ok();
        let now = admin.inbox.store.now();
        let parcel = Parcel {
            event: &event,
            opened: &opened,
            attempt: 1,
            replay: 0,
            now,
            endpoint,
            credentials: credentials.as_ref(),
        };

        let summary = admin.inbox.store.read(|db| events::summary(db, event.seq))?;
        let deliveries = summary.iter().flat_map(|event| &event.deliveries);
        let target =
            deliveries.filter_map(|delivery| config.destinations.get(&delivery.destination)).find_map(|destination| {
                if let Ok(Target::Http(target)) = config.target(destination) { Some(target) } else { None }
            });
        let mut words = vec!["curl -g".to_owned()];
        let (mut request, site) = match &target {
            Some(target) => {
                let mut request = forwarded_request(&parcel, target).map_err(Error::Failed)?;
                let is_fixed = |name: &_| {
                    target.headers.iter().any(|(own, text)| own == name && matches!(text, HeaderText::Fixed(_)))
                };
                request.remove_headers(|name| name == "authorization" || (name != "host" && is_fixed(name)));
                let socket = target.unix_socket.as_ref().map(|path| path.to_string_lossy());
                words.extend(socket.map(|path| format!("--unix-socket {}", quote(path.as_bytes()))));
                (request, format!("{}://{}", target.url.site.scheme(), target.url.site.authority))
            }
            None => {
                let scheme = if config.tls.is_some() { "https" } else { "http" };
                (parcel.request(), format!("{scheme}://{}", admin.server.map_or(config.listen, |server| server.listen)))
            }
        };
        if let Some(endpoint) = endpoint {
            endpoint.provider.strip_credentials(&mut request);
        }
        words.extend(arguments(&request, &site));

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

fn arguments(request: &Request, site: &str) -> Vec<String> {
    let query = if request.query.is_empty() { String::new() } else { format!("?{}", request.query) };
    let url = format!("{site}{}{query}", request.path);
    let mut words = vec![format!("-X {} {}", quote(request.method.as_str().as_bytes()), quote(url.as_bytes()))];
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
