//! An HTTPS destination is sent events only if its certificate is trusted and bears its name.

use std::process::Command;

use crate::shell::sh;
use crate::support::*;

pub const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1'
    $new -subj /CN=authority -keyout ca.key -out ca.pem
    $new -subj /CN=stranger -keyout stranger.key -out stranger.pem
    $new -subj /CN=localhost -keyout app.key -out app.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

/// Prints its port, then the key of each request.
const SERVER: &str = "
    const server = https.createServer({ key: fs.readFileSync('app.key'), cert: fs.readFileSync('app.pem') });
    server.on('request', (request, response) => response.end(console.log(request.headers['hookbox-key'])));
    server.listen(0, '127.0.0.1', () => console.log(server.address().port));";

#[test]
fn events_wait_until_the_certificate_is_right() {
    let mut hookbox = Hookbox::new("");
    let dir = hookbox.path("");
    sh(&dir, CERTIFICATES).finish().exits(0);
    let app = Process::spawn(Command::new("node").args(["-e", SERVER]).current_dir(&dir));
    let port: u16 = wait_for("the application listens", || app.stdout().strip_suffix('\n')?.parse().ok());
    sh(&dir, &format!("curl -fsS --cacert ca.pem -H 'Hookbox-Key: curl' https://localhost:{port}")).finish().exits(0);

    for (host, roots, trusted) in
        [("localhost", "stranger.pem", false), ("127.0.0.1", "ca.pem", false), ("localhost", "ca.pem", true)]
    {
        hookbox.configure(&(SHOP.to_owned() + &destination("app", "shop", &format!("https://{host}:{port}/"), "")));
        hookbox.serve_with(|command| _ = command.env("SSL_CERT_FILE", dir.join(roots)));
        hookbox.event("a");
        if trusted {
            assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
        } else {
            assert_mentions(&text(&hookbox.wait_for_problem("destination.down")["text"]), &["certificate"]);
        }
        hookbox.stop();
    }
    assert_eq!(app.stdout(), format!("{port}\ncurl\na\n"));
}
