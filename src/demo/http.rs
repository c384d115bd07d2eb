//! A small HTTP server on a free loopback port.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<s3s::Body>;
type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

pub fn respond(status: u16, content_type: &'static str, body: impl Into<s3s::Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// It stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    handler: Handler,
    state: Mutex<State>,
}

struct State {
    accepting: JoinSet<()>,
    /// While closed: the port, bound so that nobody else gets it.
    held: Option<TcpSocket>,
}

impl Server {
    pub fn start<F>(handler: impl Fn(Request) -> F + Send + Sync + 'static) -> io::Result<Self>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |request| handler(request).boxed());
        let listener = bind((Ipv4Addr::LOCALHOST, 0).into())?.listen(1024)?;
        let address = listener.local_addr()?;
        let mut accepting = JoinSet::new();
        accepting.spawn(accept(listener, handler.clone()));
        Ok(Self { address, handler, state: Mutex::new(State { accepting, held: None }) })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Ends every connection and refuses new ones.
    pub async fn close(&self) {
        let mut state = self.state.lock().await;
        if !state.accepting.is_empty() {
            state.accepting.shutdown().await;
            // A child process that is being started holds a copy of the listener, so the port may stay open a moment.
            for _ in 0..100 {
                state.held = bind(self.address).ok();
                if state.held.is_some() {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            // Lets the aborted connections close before the caller's next request.
            tokio::task::yield_now().await;
        }
    }

    pub async fn reopen(&self) -> io::Result<()> {
        let mut state = self.state.lock().await;
        if state.accepting.is_empty() {
            let listener = state.held.take().map_or_else(|| bind(self.address), Ok)?.listen(1024)?;
            state.accepting.spawn(accept(listener, self.handler.clone()));
        }
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(listener: TcpListener, handler: Handler) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::task::yield_now().await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let _ = stream.set_nodelay(true);
        let handler = handler.clone();
        let service = service_fn(move |request| handler(request).map(Ok::<_, Infallible>));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
