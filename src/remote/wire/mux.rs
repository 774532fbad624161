//! Many streams over one connection. Each is an HTTP/2 CONNECT, and a socket pair on either side, so
//! all other code is plain blocking code.

use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Request, Response, client, server};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use nix::sys::signal::SigSet;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{io, thread};
use tokio::net::unix::pipe;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(15);
/// How much of one stream can be under way. A heartbeat waits behind that, so more would make a slow
/// link look dead.
const STREAM_WINDOW: u32 = 512 << 10;
/// So large that no number of streams which nobody reads can stall the others.
const LINK_WINDOW: u32 = 1 << 30;
const MAX_STREAMS: u32 = 512;
const PIECE: usize = 64 << 10;

/// The near end. When the connection ends or falls silent, all its streams end.
pub struct Opener(mpsc::UnboundedSender<UnixStream>);

impl Opener {
    pub fn new(connection: UnixStream) -> io::Result<Self> {
        let (runtime, (sender, streams)) = (runtime()?, mpsc::unbounded_channel());
        thread::Builder::new().spawn(move || {
            // The thread that attends a run takes the signals later, and must get them all.
            let _ = SigSet::all().thread_block();
            let _ = runtime.block_on(open_all(connection, streams));
        })?;
        Ok(Self(sender))
    }

    /// If the connection has ended, so has the new stream.
    pub fn open(&self) -> io::Result<UnixStream> {
        let (own, relayed) = UnixStream::pair()?;
        let _ = self.0.send(relayed);
        Ok(own)
    }

    pub fn is_alive(&self) -> bool {
        !self.0.is_closed()
    }
}

async fn open_all(
    connection: UnixStream,
    mut streams: mpsc::UnboundedReceiver<UnixStream>,
) -> anyhow::Result<()> {
    let (sender, connection) = client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(HEARTBEAT)
        .keep_alive_timeout(SILENCE)
        .keep_alive_while_idle(true)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(LINK_WINDOW)
        .max_frame_size(PIECE as u32)
        .handshake(TokioIo::new(asynchronous(connection)?))
        .await?;
    let open_each = async {
        while let Some(stream) = streams.recv().await {
            let mut sender = sender.clone();
            tokio::spawn(async move {
                let request = Request::connect("boxrun").body(Empty::<Bytes>::new())?;
                relay(upgrade::on(sender.send_request(request).await?), stream).await
            });
        }
    };
    tokio::select! {
        ended = connection => Ok(ended?),
        () = open_each => Ok(()),
    }
}

/// The far end. Calls `accept` for each stream, until the connection ends or falls silent.
pub fn serve([input, output]: [OwnedFd; 2], accept: fn(UnixStream)) -> anyhow::Result<()> {
    let answer = move |request: Request<Incoming>| async move {
        let (own, relayed) = UnixStream::pair()?;
        accept(own);
        tokio::spawn(relay(upgrade::on(request), relayed));
        io::Result::Ok(Response::new(Empty::<Bytes>::new()))
    };
    [&input, &output].into_iter().try_for_each(|it| rustix::io::ioctl_fionbio(it, true))?;
    runtime()?.block_on(async {
        // sshd may give pipes or a socket, and these two types work on either.
        let connection = tokio::io::join(
            pipe::Receiver::from_owned_fd_unchecked(input)?,
            pipe::Sender::from_owned_fd_unchecked(output)?,
        );
        let served = server::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(HEARTBEAT)
            .keep_alive_timeout(SILENCE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(LINK_WINDOW)
            .max_frame_size(PIECE as u32)
            .max_concurrent_streams(MAX_STREAMS)
            .serve_connection(TokioIo::new(connection), service_fn(answer));
        // However it ends, nobody is left to tell.
        let _ = served.await;
        Ok(())
    })
}

async fn relay(upgrade: OnUpgrade, stream: UnixStream) -> anyhow::Result<()> {
    let (mut far, mut own) = (TokioIo::new(upgrade.await?), asynchronous(stream)?);
    tokio::io::copy_bidirectional_with_sizes(&mut far, &mut own, PIECE, PIECE).await?;
    Ok(())
}

fn asynchronous(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}

fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
