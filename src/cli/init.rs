use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use serde_json::json;

use super::output::{STRONG, paint};
use super::{Context, providers, service, usage};
use crate::config::{Config, tls};
use crate::model::new_token;
use crate::provider::{Overrides, Preset, Provider};
use crate::setting::{Url, read_text};

const DEFAULT_FORWARD: &str = "http://127.0.0.1:3000/webhooks/{source}";

#[derive(Default, clap::Args)]
pub struct Args {
    /// The first source's provider; `hookbox providers` lists them [default: token]
    #[arg(long, value_name = "P")]
    provider: Option<String>,
    /// Where your application takes webhooks [default: http://127.0.0.1:3000/webhooks/{source}]
    #[arg(long, value_name = "URL")]
    forward: Option<String>,
    /// Serve HTTPS on port 443 under this name, with a certificate from Let's Encrypt, whose terms you accept
    #[arg(long, value_name = "NAME", value_parser = parse_domain)]
    domain: Option<String>,
}

fn parse_domain(text: &str) -> Result<String, String> {
    tls::domain(text).ok_or_else(|| format!("write it like hooks.example.com, {}", tls::DOMAIN_ADVICE))
}

/// A new configuration, and what its user has to do next.
pub struct Starter {
    pub config: Config,
    pub source: String,
    pub forward: String,
    secret_file: PathBuf,
    /// Set if hookbox made the secret up.
    secret: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    context.ensure_file_is_wanted()?;
    let path =
        context.find_config().filter(|path| service::is_placeholder(path)).unwrap_or_else(|| context.new_config_path());
    let starter = Starter::write(args, &path)?;
    let mut written = starter.config.path().display().to_string();
    if starter.config.tls.is_some() && service::reads(&path) {
        service::move_socket_to_443().map_err(|error| cannot_write(Path::new(service::SOCKET_DROP_IN), error))?;
        written += &format!(" and {}", service::SOCKET_DROP_IN);
    }
    let steps = starter.steps()?;
    let numbered =
        steps.iter().zip(1..).map(|(step, number)| format!("\n{} {step}", paint(STRONG, format!("{number}."))));
    let path = starter.config.path().display().to_string();
    let notes = starter.notes()?;
    let noted = notes.iter().map(|note| format!("\n\n{} {note}", paint(STRONG, "Note:")));
    let text = format!("Wrote {written}. Next:\n{}", numbered.chain(noted).collect::<String>());
    let report = json!({ "config": path, "source": starter.source, "steps": steps, "notes": notes });
    Ok(context.out.report(&report, text)?)
}

impl Starter {
    pub fn write(args: Args, path: &Path) -> anyhow::Result<Self> {
        let name = args.provider.unwrap_or("token".into()).trim().to_lowercase();
        let provider =
            Provider::new(Preset::builtin(&name).ok_or_else(|| providers::unknown(&name))?, Overrides::default())?;
        let forward = args.forward.unwrap_or(DEFAULT_FORWARD.into());
        forward.parse::<Url>().map_err(|message| usage(format!("--forward: {message}")))?;
        let cannot_write = |error| cannot_write(path, error);
        ensure!(
            !path.try_exists().map_err(cannot_write)? || service::is_placeholder(path),
            "{} already exists; edit it, or name another file with --config",
            path.display()
        );
        fs::create_dir_all(std::path::absolute(path)?.with_file_name("")).map_err(cannot_write)?;

        let source = if name == "token" { "demo" } else { &name };
        let (mut settings, mut secret) = (String::new(), None);
        let secret_file = path.with_file_name(format!("{source}.secret"));
        if takes_secret(&provider) {
            settings +=
                &format!("secret = {{ file = \"{source}.secret\" }}   # or {{ env = \"NAME\" }}; a list rotates\n");
            let made_up = if provider.secret_is_ours() { provider.new_secret() } else { String::new() };
            secret = Some(keep_or_write(&secret_file, &made_up)?).filter(|_| provider.secret_is_ours());
        }
        for (setting, rule) in provider.settings() {
            let need = if rule.optional { "optional" } else { "required" };
            settings += &format!("# {} = \"\"   # {need}: {}\n", setting.name(), rule.hint);
        }
        if provider.needs_verify_token() {
            settings += &format!("verify_token = {{ file = \"{source}.verify.secret\" }}\n");
            keep_or_write(&path.with_file_name(format!("{source}.verify.secret")), &new_token())?;
        }
        let (is_service, is_https) = (service::reads(path), args.domain.is_some());
        let comment_unless = |is_set| if is_set { "" } else { "# " };
        let data_dir = if is_service { service::DATA_DIR } else { "hookbox-data" };
        let text = include_str!("starter.toml")
            .replace("@LISTEN@", if is_https { "0.0.0.0:443" } else { "127.0.0.1:8080" })
            .replace("@DATA_DIR@", &format!("{}data_dir = \"{data_dir}\"", comment_unless(is_service)))
            .replace("@PUBLIC_URL@", comment_unless(is_https || provider.needs_public_url()))
            .replace("@TLS@", comment_unless(is_https))
            .replace("@DOMAIN@", args.domain.as_deref().unwrap_or("hooks.example.com"))
            .replace("@NAME@", source)
            .replace("@PROVIDER@", &name)
            .replace("@SECRETS@", &settings)
            .replace("@URL@", &toml::Value::from(forward.as_str()).to_string());
        fs::write(path, text).and_then(|()| service::share(path)).map_err(cannot_write)?;
        let forward = forward.replace("{source}", source);
        Ok(Self { config: Config::load(path)?, source: source.to_owned(), forward, secret_file, secret })
    }

    /// A command that stores an event, if the source takes a plain token.
    pub fn curl(&self, listen: SocketAddr) -> Option<String> {
        let (_, endpoint) = self.config.endpoint(&self.source).ok()?;
        let token = self.secret.as_ref().filter(|_| endpoint.provider_name == "token")?;
        let headers = format!("-H 'Authorization: Bearer {token}' -H 'Content-Type: application/json'");
        let url = self.https_url().unwrap_or_else(|| format!("http://{listen}{}", endpoint.path));
        Some(format!("curl {url} {headers} -d '{{\"hello\":\"world\"}}'"))
    }

    /// The source's URL, if hookbox serves HTTPS itself.
    fn https_url(&self) -> Option<String> {
        self.config.tls.as_ref().and(self.config.endpoint(&self.source).ok()?.1.public_url())
    }

    /// Where the application will not get what the provider would have sent it, and the preset's other limits.
    fn notes(&self) -> anyhow::Result<Vec<String>> {
        let provider = &self.config.endpoint(&self.source).map_err(usage)?.1.provider;
        let late = provider.late_delivery_note().map(|note| format!("For this provider, {note}."));
        Ok(late.into_iter().chain([provider.about().caveats.clone()]).collect())
    }

    fn steps(&self) -> anyhow::Result<Vec<String>> {
        let (_, endpoint) = self.config.endpoint(&self.source).map_err(usage)?;
        let (provider, file, source) = (&endpoint.provider, self.secret_file.display(), &self.source);
        let (about, watch) = (provider.about(), "Watch it with `hookbox tail`.".to_owned());
        let https_url = self.https_url();
        let start = match (service::reads(self.config.path()), &https_url) {
            (true, Some(_)) => {
                "Put it to use with `sudo systemctl daemon-reload && sudo systemctl restart hookbox.socket`"
            }
            (true, None) => "Put it to use with `sudo systemctl reload-or-restart hookbox`",
            (false, _) => "Start it with `hookbox serve`",
        };
        if let Some(curl) = self.curl(self.config.listen) {
            return Ok(vec![format!("{start}."), format!("Store an event:\n\n   {curl}\n"), watch]);
        }
        let secret = match self.secret {
            Some(_) => format!("A new secret is in {file}, for you to give the provider. {}.", about.secret_hint),
            None => format!("Put the secret in {file}. {}.", about.secret_hint),
        };
        let url = https_url.clone().unwrap_or_else(|| format!("https://YOUR-HOST{}", endpoint.path));
        let required = provider.settings().iter().filter(|(_, rule)| !rule.optional);
        let required =
            required.map(|(setting, rule)| format!("In the configuration, set {} to {}.", setting.name(), rule.hint));
        let is_later = provider.secret_comes_later();
        let trial = format!(", and try it with `hookbox send {source}`");
        let steps = [
            (takes_secret(provider) && !is_later).then(|| secret.clone()),
            (provider.needs_public_url() && https_url.is_none())
                .then(|| "Set public_url in the configuration: this provider signs the URL.".into()),
            Some(format!("{start}{}.", if provider.can_compose() && !is_later { &trial } else { "" })),
            Some(format!("Register {url} with the provider. {}.", about.register_hint)),
            provider.needs_verify_token().then(|| format!("Its verify token is in {source}.verify.secret.")),
            is_later.then(|| format!("{secret} Then run `hookbox reload`{trial}.")),
            Some(watch),
        ];
        Ok(required.chain(steps.into_iter().flatten()).collect())
    }
}

fn takes_secret(provider: &Provider) -> bool {
    provider.needs_secret() && !provider.is_keyed_by_provider()
}

/// Never overwrites a secret. Returns the one that the file holds.
fn keep_or_write(path: &Path, secret: &str) -> anyhow::Result<String> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Ok(mut file) => writeln!(file, "{secret}").map(|()| secret.to_owned()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            read_text(path).map(|text| text.trim().to_owned())
        }
        Err(error) => Err(error),
    }
    .and_then(|secret| service::share(path).map(|()| secret))
    .map_err(|error| cannot_write(path, error))
}

fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => "run the command with sudo, or in a folder of your own",
        _ => "name another place with --config",
    };
    anyhow!("cannot write {}: {error}; {advice}", path.display())
}
