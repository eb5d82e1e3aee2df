//! The application behind hookbox: it records what it is sent and answers as the test says.

use std::io::{BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{LONGEST_WAIT, Port, Request, Response, eventually};

#[derive(Clone, Debug)]
pub enum Answer {
    Status(u16),
    Full(Response),
    /// Says nothing until [`App::release`], then 200.
    Hang,
    /// Resets the connection.
    Reset,
    /// Writes these bytes, which may be none or no HTTP, and closes the connection.
    Raw(&'static str),
}

/// What to do about `Expect: 100-continue`, before the body has come.
#[derive(Clone, Copy)]
pub enum Expectation {
    Continue,
    /// Waits for the body, as a server does that has never heard of the header.
    Ignore,
    Reset,
    /// Answers at once, and closes the connection.
    Answer(u16),
}

#[derive(Clone, Debug)]
pub struct Received {
    pub request: Request,
    pub at: Instant,
}

impl Received {
    pub fn key(&self) -> &str {
        self.header("Hookbox-Key")
    }
}

impl Deref for Received {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

type Script = Arc<dyn Fn(&Received) -> Answer + Send + Sync>;
type OnExpect = Arc<dyn Fn(&Request) -> Expectation + Send + Sync>;

#[derive(Default)]
struct Shared {
    script: Mutex<Option<Script>>,
    on_expect: Mutex<Option<OnExpect>>,
    received: Mutex<Vec<Received>>,
    is_forgetful: AtomicBool,
    idle_limit: Mutex<Option<Duration>>,
    linger: Mutex<Duration>,
    released: Mutex<bool>,
    on_release: Condvar,
    /// A second handle on the listener and on each open connection, by which `go_away` shuts them down.
    sockets: Mutex<Vec<Weak<OwnedFd>>>,
}

enum Place {
    Tcp(Port),
    Unix(PathBuf),
}

/// Answers 200 until told otherwise.
pub struct App {
    place: Place,
    shared: Arc<Shared>,
}

impl App {
    pub fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into())
    }

    pub fn start_on(ip: IpAddr) -> Self {
        Self::listening(Place::Tcp(Port::reserve_on(ip)))
    }

    pub fn start_unix(path: &Path) -> Self {
        Self::listening(Place::Unix(path.into()))
    }

    /// Refuses connections until [`App::come_back`].
    pub fn away() -> Self {
        Self { place: Place::Tcp(Port::reserve()), shared: Arc::default() }
    }

    pub fn answering(script: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        let app = Self::start();
        app.answer(script);
        app
    }

    /// Gives these answers in turn, and the last one from then on.
    pub fn scripted(answers: impl Into<Vec<Answer>>) -> Self {
        let (answers, next) = (answers.into(), AtomicUsize::new(0));
        Self::answering(move |_| answers[next.fetch_add(1, Ordering::SeqCst).min(answers.len() - 1)].clone())
    }

    fn listening(place: Place) -> Self {
        let app = Self { place, shared: Arc::default() };
        app.come_back();
        app
    }

    pub fn addr(&self) -> SocketAddr {
        let Place::Tcp(port) = &self.place else { panic!("a Unix socket has no address") };
        port.addr
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.addr())
    }

    pub fn answer(&self, script: impl Fn(&Received) -> Answer + Send + Sync + 'static) {
        *self.shared.script.lock() = Some(Arc::new(script));
    }

    pub fn on_expect(&self, choose: impl Fn(&Request) -> Expectation + Send + Sync + 'static) {
        *self.shared.on_expect.lock() = Some(Arc::new(choose));
    }

    pub fn answer_all(&self, status: u16) {
        self.answer(move |_| Answer::Status(status));
    }

    /// Ends every [`Answer::Hang`], now and later.
    pub fn release(&self) {
        *self.shared.released.lock() = true;
        self.shared.on_release.notify_all();
    }

    /// Keeps no requests, for a test that sends more than fit in memory.
    pub fn keep_no_record(&self) {
        self.shared.is_forgetful.store(true, Ordering::SeqCst);
    }

    pub fn close_idle_after(&self, limit: Duration) {
        *self.shared.idle_limit.lock() = Some(limit);
    }

    /// Waits this long between an [`Answer::Raw`] and closing the connection.
    pub fn linger(&self, time: Duration) {
        *self.shared.linger.lock() = time;
    }

    /// Stops listening and closes every connection.
    pub fn go_away(&self) {
        for socket in self.shared.sockets.lock().drain(..).filter_map(|socket| socket.upgrade()) {
            // SAFETY: the descriptor is open, and the call takes no pointer.
            unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }

    /// Listens, in the same place as before.
    pub fn come_back(&self) {
        match &self.place {
            Place::Tcp(port) => {
                let listener = TcpListener::bind(port.addr).unwrap();
                self.accept(listener.try_clone().unwrap().into(), move || Some(listener.accept().ok()?.0.into()));
            }
            Place::Unix(path) => {
                let _ = std::fs::remove_file(path);
                let listener = UnixListener::bind(path).unwrap();
                self.accept(listener.try_clone().unwrap().into(), move || Some(listener.accept().ok()?.0.into()));
            }
        }
    }

    fn accept(&self, listener: OwnedFd, next: impl Fn() -> Option<OwnedFd> + Send + 'static) {
        let (shared, listener) = (self.shared.clone(), self.shared.track(listener));
        thread::spawn(move || {
            let _listener = listener;
            while let Some(socket) = next() {
                let (shared, handle) = (shared.clone(), shared.track(socket.try_clone().unwrap()));
                thread::spawn(move || {
                    let _handle = handle;
                    shared.serve(socket);
                });
            }
        });
    }

    pub fn count(&self) -> usize {
        self.shared.received.lock().len()
    }

    pub fn received(&self) -> Vec<Received> {
        self.shared.received.lock().clone()
    }

    /// The `Hookbox-Key` of each request so far, in order of arrival.
    pub fn keys(&self) -> Vec<String> {
        self.shared.received.lock().iter().map(|request| request.key().to_owned()).collect()
    }

    /// Every request so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually(&format!("the application has {count} requests"), || self.count() >= count);
        self.received()
    }

    /// Request number `number`, from 1, once it has come.
    #[track_caller]
    pub fn request(&self, number: usize) -> Received {
        self.wait_for(number).swap_remove(number - 1)
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.go_away();
        self.release();
    }
}

impl Shared {
    fn track(&self, socket: OwnedFd) -> Arc<OwnedFd> {
        let socket = Arc::new(socket);
        self.sockets.lock().push(Arc::downgrade(&socket));
        socket
    }

    fn serve(&self, socket: OwnedFd) {
        // Reading, writing and time limits are the same calls for both kinds of socket.
        let stream = std::net::TcpStream::from(socket);
        stream.set_read_timeout(*self.idle_limit.lock()).unwrap();
        let mut reader = BufReader::new(&stream);
        while let Ok(mut request) = Request::read_head(&mut reader) {
            if request.expects_continue() {
                let on_expect = self.on_expect.lock().clone();
                let reply = on_expect.map_or(Expectation::Continue, |choose| choose(&request));
                let line = match reply {
                    Expectation::Continue => "HTTP/1.1 100 Continue\r\n\r\n",
                    Expectation::Ignore => "",
                    Expectation::Reset => return reset_on_close(&stream),
                    Expectation::Answer(status) => {
                        return drop((&stream).write_all(&Response::new(status, "").to_bytes()));
                    }
                };
                let _ = (&stream).write_all(line.as_bytes());
            }
            if request.read_body(&mut reader).is_err() {
                return;
            }
            let request = Received { request, at: Instant::now() };
            // Chosen first, so that a test which has seen a request cannot change the answer to it.
            let script = self.script.lock().clone();
            if !self.is_forgetful.load(Ordering::SeqCst) {
                self.received.lock().push(request.clone());
            }
            let response = match script.map_or(Answer::Status(200), |script| script(&request)) {
                Answer::Status(status) => Response::new(status, ""),
                Answer::Full(response) => response,
                Answer::Hang => {
                    self.on_release.wait_while_for(&mut self.released.lock(), |released| !*released, 2 * LONGEST_WAIT);
                    Response::new(200, "")
                }
                Answer::Reset => return reset_on_close(&stream),
                Answer::Raw(bytes) => {
                    let _ = (&stream).write_all(bytes.as_bytes());
                    let linger = *self.linger.lock();
                    return thread::sleep(linger);
                }
            };
            if (&stream).write_all(&response.to_bytes()).is_err() {
                return;
            }
        }
    }
}

fn reset_on_close(socket: &impl AsRawFd) {
    let linger = libc::linger { l_onoff: 1, l_linger: 0 };
    let (value, size) = ((&raw const linger).cast(), size_of_val(&linger) as libc::socklen_t);
    // SAFETY: the descriptor is open, and `value` points at `size` bytes that outlive the call.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_LINGER, value, size) };
}
