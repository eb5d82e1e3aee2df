//! hookbox behind a real TLS proxy, set up as the documentation says.

use crate::shell::{in_private_network, sh};
use crate::support::*;

#[test]
fn a_signed_url_and_a_large_body_pass_through_the_documented_nginx_block() {
    in_private_network(|| {
        let (app, authority) = (App::start(), Authority::new("proxy"));
        let sources = provider_to("twilio", &app, "") + &source("github");
        let mut hookbox = Hookbox::start(&format!(
            "public_url = 'https://hooks.example.com'\ntrusted_proxies = ['127.0.0.1']\n{sources}"
        ));
        let documented = include_str!("../../docs/https.md").split("```").find_map(|block| block.strip_prefix("nginx"));
        let location = documented.unwrap().replace("127.0.0.1:8080", &hookbox.addr().to_string());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
        hookbox.write("pair.pem", authority.issue(1).concat());
        let server = "listen 127.0.0.1:443 ssl; ssl_certificate pair.pem; ssl_certificate_key pair.pem;";
        let http = format!("access_log off; {} server {{ {server} {location} }}", temporary.concat());
        hookbox.write(
            "nginx.conf",
            format!("user root; daemon off; master_process off; pid pid; events {{}} http {{ {http} }}"),
        );
        let _nginx = sh(&hookbox.path(""), "exec nginx -e stderr -p \"$PWD\" -c nginx.conf");

        let post =
            |request: Request| request.send_securely(([127, 0, 0, 1], 443).into(), "localhost", &authority.pem());
        let signed = |url| sign::twilio(url, "MessageSid=SM1&Body=a+b").with("X-Forwarded-For", "192.0.2.1");
        let answer = wait_for("nginx listens", || post(signed("https://hooks.example.com/hooks/twilio")).ok());
        assert_eq!(answer.status, 200);
        assert_eq!(app.request(1).header("X-Forwarded-For"), "127.0.0.1", "not what the sender claimed");
        assert_eq!(post(signed("https://localhost/hooks/twilio")).unwrap().status, 401);
        assert_eq!(post(sign::github("large", "x".repeat(2_000_000))).unwrap().status, 200);
        hookbox.stop();
    });
}
