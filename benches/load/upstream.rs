//! Plays the application: answers 200 and notes which event came when. Checking waits until the run is over.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::events::Id;
use crate::http::Connection;

/// How long silence must last before missing events count as lost.
pub const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// How long to listen for repeats once everything has come.
const AFTERMATH: Duration = Duration::from_millis(300);

/// A delivery's event, if its body names one, and when it came.
pub type Arrival = (Option<Id>, Instant);

pub struct Upstream {
    address: SocketAddr,
    shared: Rc<Shared>,
    _listener: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    delay: Cell<Duration>,
    /// The whole answer, if it is not an empty 200.
    page: RefCell<Option<Rc<[u8]>>>,
    arrivals: RefCell<Vec<Arrival>>,
}

impl Upstream {
    pub async fn listen(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
        let (address, shared) = (listener.local_addr()?, Rc::<Shared>::default());
        let mut task = JoinSet::new();
        task.spawn_local(accept(listener, Rc::clone(&shared)));
        Ok(Self { address, shared, _listener: task })
    }

    pub fn url(&self) -> String {
        format!("http://{}/webhooks", self.address)
    }

    pub fn answer_after(&self, delay: Duration) {
        self.shared.delay.set(delay);
    }

    /// Answers as a framework's default route does, with 2 KB of HTML.
    pub fn answer_with_a_page(&self) {
        let page = format!("<!doctype html><title>Thanks</title>{}", "<p>We have your webhook.</p>\n".repeat(70));
        let answer =
            format!("HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: {}\r\n\r\n{page}", page.len());
        self.shared.page.replace(Some(answer.as_bytes().into()));
    }

    /// Waits for `expected` deliveries and then for silence, and hands over all that came since the last call.
    pub async fn collect(&self, expected: usize) -> Vec<Arrival> {
        let called = Instant::now();
        loop {
            sleep(Duration::from_millis(50)).await;
            let mut arrivals = self.shared.arrivals.borrow_mut();
            let silence = arrivals.last().map_or(called, |(_, at)| called.max(*at)).elapsed();
            let repeating_without_end = arrivals.len() > 3 * expected;
            if repeating_without_end || silence > if arrivals.len() < expected { LONGEST_WAIT } else { AFTERMATH } {
                return std::mem::take(&mut arrivals);
            }
        }
    }

    pub fn is_untouched(&self) -> bool {
        self.shared.arrivals.borrow().is_empty()
    }
}

async fn accept(listener: TcpListener, shared: Rc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn_local(serve(stream, Rc::clone(&shared)));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(stream: TcpStream, shared: Rc<Shared>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut connection = Connection::new(stream);
    loop {
        let id = Id::find_in(connection.read().await?.body);
        if id.is_some_and(Id::is_poison) {
            connection.write(b"HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n").await?;
            continue;
        }
        if !shared.delay.get().is_zero() {
            sleep(shared.delay.get()).await;
        }
        shared.arrivals.borrow_mut().push((id, Instant::now()));
        let page = shared.page.borrow().clone();
        connection.write(page.as_deref().unwrap_or(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")).await?;
    }
}
