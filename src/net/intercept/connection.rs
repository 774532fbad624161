//! Ends the box's TLS, and starts the supervisor's own to the real server.
//!
//! The server chooses the HTTP version from those that the client offers, and the client then gets
//! the same. So nothing is translated, and each connection of the box's is one outside.

use super::exchange;
use super::interceptor::Interceptor;
use super::link::{Link, Sender};
use crate::net::Event;
use crate::net::relay::{Connection, tune};
use crate::net::shared::Slot;
use crate::net::stream::read_more;
use crate::policy::hosts::Host;
use anyhow::{Context, Result};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::ServerName;
use rustls::server::Acceptor;
use std::convert::Infallible;
use std::io::Cursor;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::{LazyConfigAcceptor, StartHandshake, TlsConnector};
use tokio_util::io::{InspectReader, InspectWriter};

const TLS_HANDSHAKE: u8 = 0x16;
const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a connection may be idle, or take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEAD: u32 = 128 << 10;
/// rustls reads 4 KiB at a time, and each read would be a system call.
const READ_BUFFER: usize = 128 << 10;
const WRITE_BUFFER: usize = 128 << 10;
const MAX_STREAMS: u32 = 100;
/// How much of a reply may be on its way. With HTTP/2's default, a distant server would crawl.
const WINDOW: u32 = 4 << 20;

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
type Stream = Box<dyn Duplex>;

struct Ends {
    inside: Stream,
    /// If the server cannot be trusted, each request is answered with the cause.
    outside: Result<Stream>,
    is_tls: bool,
    is_http2: bool,
}

/// `early` is what has been read from the box already.
pub async fn serve(
    interceptor: Arc<Interceptor>,
    connection: Connection,
    [inside, outside]: [TcpStream; 2],
    mut slot: Slot,
    early: Vec<u8>,
) {
    // A client waits for its reply, so nothing is left to flush when the box ends.
    slot.sending = None;
    let Ok(_permit) = interceptor.connections.acquire().await else { return };
    tune(&inside, &outside);
    let connection = Arc::new(connection);
    let ends =
        shake_hands(&interceptor, &connection.host, inside, counted(outside, &connection), early);
    let Ok(Ok(Ends { inside, outside, is_tls, is_http2 })) = timeout(HANDSHAKE_TIMEOUT, ends).await
    else {
        return;
    };

    let (sender, server) = match async { start_client(outside?, is_http2).await }.await {
        Ok((sender, server)) => (Ok(sender), Some(server)),
        Err(error) => {
            let (host, port, cause) =
                (connection.host.clone(), connection.port, format!("{error:#}"));
            connection.filter.shared.report(Event::Failed { host, port, cause: cause.clone() });
            (Err(cause), None)
        }
    };
    let link = Arc::new(Link { interceptor: interceptor.clone(), connection, is_tls, sender });
    let service = service_fn(move |request| {
        let link = link.clone();
        async move { Ok::<_, Infallible>(exchange::answer(link, request).await) }
    });
    // Once the server has hung up, the client must learn that it needs a new connection.
    let has_server = server.is_some();
    let hung_up = async { _ = server.expect("it is awaited only if there is one").await };
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD);
        let mut client = pin!(builder.serve_connection(TokioIo::new(batched(inside)), service));
        tokio::select! {
            _ = client.as_mut() => return,
            () = hung_up, if has_server => client.as_mut().graceful_shutdown(),
        }
        let _ = client.await;
    } else {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD as usize);
        // Through a proxy, the next plain request may be for another host.
        builder.keep_alive(is_tls && has_server).preserve_header_case(true).auto_date_header(false);
        let mut client =
            pin!(builder.serve_connection(TokioIo::new(inside), service).with_upgrades());
        tokio::select! {
            biased;
            _ = client.as_mut() => return,
            () = hung_up, if has_server => client.as_mut().graceful_shutdown(),
        }
        let _ = client.await;
    }
}

/// h2 flushes after each frame, and most clients take frames of 16 KiB. Here the frames that are
/// ready together go out in one system call, as soon as the connection's task has to wait.
fn batched(stream: Stream) -> impl Duplex {
    let (reader, mut writer) = tokio::io::split(stream);
    let (near, far) = tokio::io::duplex(WRITE_BUFFER);
    tokio::spawn(async move {
        tokio::io::copy_buf(&mut BufReader::with_capacity(WRITE_BUFFER, far), &mut writer).await?;
        writer.shutdown().await
    });
    tokio::io::join(reader, near)
}

fn counted(stream: TcpStream, connection: &Arc<Connection>) -> Stream {
    let (sending, receiving) = (connection.clone(), connection.clone());
    let stream = BufReader::with_capacity(READ_BUFFER, stream);
    let stream =
        InspectWriter::new(stream, move |it| _ = sending.sent.fetch_add(it.len() as u64, Relaxed));
    Box::new(InspectReader::new(stream, move |it| {
        _ = receiving.received.fetch_add(it.len() as u64, Relaxed)
    }))
}

/// The name that the client gives is ignored. Only the host that was dialled counts.
async fn shake_hands(
    interceptor: &Interceptor,
    host: &Host,
    inside: TcpStream,
    outside: Stream,
    mut early: Vec<u8>,
) -> Result<Ends> {
    if early.is_empty() {
        read_more(&inside, &mut early).await?;
    }
    let (is_tls, (reader, writer)) = (early.first() == Some(&TLS_HANDSHAKE), inside.into_split());
    let inside = tokio::io::join(Cursor::new(early).chain(reader), writer);
    if !is_tls {
        return Ok(Ends {
            inside: Box::new(inside),
            outside: Ok(outside),
            is_tls,
            is_http2: false,
        });
    }
    let hello = LazyConfigAcceptor::new(Acceptor::default(), inside).await?;
    let offered = hello.client_hello().alpn().into_iter().flatten();
    let offered = Vec::from_iter(offered.filter(|it| [HTTP2, HTTP1].contains(it)).map(Vec::from));

    let mut config = interceptor.client_config().clone();
    config.alpn_protocols = offered.clone();
    let connecting = TlsConnector::from(Arc::new(config))
        .connect(ServerName::try_from(host.to_string())?, outside);
    let (inside, outside, is_http2) = if offered.iter().any(|it| it == HTTP2) {
        let outside = connecting.await;
        let is_http2 = outside
            .as_ref()
            .map_or(offered == [HTTP2], |it| it.get_ref().1.alpn_protocol() == Some(HTTP2));
        (
            accept(interceptor, host, hello, if is_http2 { HTTP2 } else { HTTP1 }).await?,
            outside,
            is_http2,
        )
    } else {
        // The server has no choice, so neither handshake need wait for the other.
        let (outside, inside) = tokio::join!(connecting, accept(interceptor, host, hello, HTTP1));
        (inside?, outside, false)
    };
    let outside =
        outside.with_context(|| format!("cannot verify {host}, so nothing was sent to it"));
    Ok(Ends { inside, outside: outside.map(|it| Box::new(it) as Stream), is_tls, is_http2 })
}

async fn accept(
    interceptor: &Interceptor,
    host: &Host,
    hello: StartHandshake<impl Duplex + 'static>,
    protocol: &[u8],
) -> Result<Stream> {
    let (certificate, key) = interceptor.certificates.authority.certify(host)?;
    let builder =
        ServerConfig::builder_with_provider(interceptor.client_config().crypto_provider().clone());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key)?;
    (config.alpn_protocols, config.send_tls13_tickets) = (vec![protocol.into()], 0);
    config.ignore_client_order = true;
    Ok(Box::new(hello.into_stream(Arc::new(config)).await?))
}

/// The task ends with the connection. It outlives the box's, so that no refreshed token is lost.
async fn start_client(
    outside: Stream,
    is_http2: bool,
) -> Result<(Sender, JoinHandle<hyper::Result<()>>)> {
    use hyper::client::conn::{http1, http2};
    let outside = TokioIo::new(outside);
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .max_frame_size(READ_BUFFER as u32)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(2 * WINDOW);
        let (sender, driver) = builder.handshake(outside).await?;
        Ok((Sender::Http2(sender), tokio::spawn(driver)))
    } else {
        let (sender, driver) =
            http1::Builder::new().preserve_header_case(true).handshake(outside).await?;
        Ok((Sender::Http1(sender.into()), tokio::spawn(driver.with_upgrades())))
    }
}
