//! The HTTP server for `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::metrics::Metrics;

const MOST_CONNECTIONS: usize = 64;
const LONGEST_EXCHANGE: Duration = Duration::from_secs(5);

/// Answers `/readyz`. Its error says why the process is not ready.
pub trait Readiness: Fn() -> Result<(), String> + Clone + Send + 'static {}
impl<F: Fn() -> Result<(), String> + Clone + Send + 'static> Readiness for F {}

/// Accepts the next connection. It tries again after an error, since those pass, as running out of files does.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Serves for ever, one request on each connection. Slow or many clients cannot use up the process's files.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, readiness: impl Readiness) {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (stream, _) = accept(&listener).await;
        let metrics = metrics.clone();
        let readiness = readiness.clone();
        let answer = service_fn(move |request| {
            let (status, text) = match request.uri().path() {
                "/metrics" => (StatusCode::OK, metrics.text()),
                "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
                "/readyz" => match readiness() {
                    Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
                    Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
                },
                _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".to_owned()),
            };
            let response =
                Response::builder().status(status).header(CONTENT_TYPE, prometheus::TEXT_FORMAT).body(text);
            std::future::ready(Ok::<_, Infallible>(response.unwrap_or_default()))
        });
        let exchange = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer);
        tokio::spawn(async move {
            timeout(LONGEST_EXCHANGE, exchange).await.ok();
            drop(permit);
        });
    }
}
