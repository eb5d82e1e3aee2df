//! The accept loop, with the limits that an HTTP server on the open internet needs. The admin listener shares it.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Peer;
use super::connections::Connections;

/// How long a sender may take over its headers, pause in its body, or keep an idle connection.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// A connection's read buffer, and so the limit on a request's headers.
const BUFFER: usize = 32 * 1024;
/// On a stop, how long an open connection has to send one last request. Closing at once would reset it.
const LAST_CALL: Duration = Duration::from_millis(500);
/// On a stop, how long requests that have begun may take.
const DRAIN: Duration = Duration::from_secs(10);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // The default queue of 128 would drop connections in a burst.
    rustix::net::listen(&listener, 4096)?;
    Ok(listener)
}

/// Answers requests with `handler` until `stop`, then drains. At most `cap` connections are open.
pub async fn serve<H, F, B>(listener: TcpListener, cap: usize, stop: CancellationToken, handler: H)
where
    H: Fn(Request<Incoming>, Arc<Peer>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
    let listener = listener.expect("a listening socket can be polled");
    let (connections, tasks) = (Connections::new(cap), TaskTracker::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                connections.evict();
                sleep(Duration::from_millis(5)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let peer = Arc::new(connections.admit(address, false));
        let conversation = converse(stream, peer.clone(), stop.clone(), handler.clone());
        tasks.spawn(async move { peer.evicted.run_until_cancelled(conversation).await });
    }
    drop(listener);
    tasks.close();
    let _ = timeout(DRAIN, tasks.wait()).await;
}

async fn converse<H, F, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Arc<Peer>,
    stop: CancellationToken,
    handler: H,
) where
    H: Fn(Request<Incoming>, Arc<Peer>) -> F,
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let stop = &stop;
    let service = service_fn(move |request| {
        let answer = handler(request, peer.clone());
        async move {
            let mut answer = answer.await;
            if stop.is_cancelled() {
                answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(answer)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(BUFFER)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    if stop.run_until_cancelled(&mut connection).await.is_none() && timeout(LAST_CALL, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
