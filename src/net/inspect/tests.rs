use super::*;
use crate::net::fuzz;
use proptest::prelude::*;

/// Feeds `stream` in pieces of `size`. Gives each host with how much had been sent on before it
/// was judged, and how much was sent on in all; `None` if the stream was refused.
fn inspect(stream: &[u8], size: usize) -> Option<(Vec<(String, usize)>, usize)> {
    let mut inspector = Inspector::default();
    let (mut sent, mut arrived, mut hosts) = (0, 0, Vec::new());
    loop {
        match inspector.next(&stream[sent..arrived]) {
            Action::Pass(length, named) => {
                hosts.extend(named.iter().map(|host| (host.to_string(), sent)));
                sent += length;
            }
            Action::Stream(length) if length <= (stream.len() - sent) as u64 => {
                sent += length as usize;
                arrived = arrived.max(sent);
            }
            Action::Stream(_) => return Some((hosts, stream.len())),
            Action::NeedMore if arrived < stream.len() => {
                arrived = stream.len().min(arrived + size)
            }
            Action::NeedMore | Action::End => return Some((hosts, sent)),
            Action::Malformed => return None,
        }
    }
}

fn names(stream: &[u8], size: usize) -> Option<Vec<String>> {
    inspect(stream, size).map(|(hosts, _)| hosts.into_iter().map(|(host, _)| host).collect())
}

fn hello(name: &str, record_size: usize) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let names = counted(&[&[0], &*counted(name.as_bytes())].concat());
    let extensions = counted(&[&[0, 23, 0, 0, 0, 0], &*counted(&names)].concat());
    let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &extensions].concat();
    let message = [&[1, 0], &*counted(&body)].concat();
    message.chunks(record_size).flat_map(|part| [&[0x16, 3, 1], &*counted(part)].concat()).collect()
}

const REQUESTS: &str = "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 14\r\n\r\nHost: x.test\r\n\
    PUT / HTTP/1.1\r\nHOST: B.test:81\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n\
    \r\nGET http://c.test/ HTTP/1.1\r\nHost: d.test\r\nUpgrade: x\r\n\r\nGET / HTTP/1.0\nHost: e.test\n\n";

#[test]
fn other_protocols_pass_whole_and_wait_for_nothing() {
    for stream in [
        &b"SSH-2.0-x\r\n\x16\x03"[..],
        b"EHLO a\r\nHost: x\r\n",
        b"PING",
        b"\0\0\0\x08",
        b"{\"a\": 1",
    ] {
        assert_eq!(inspect(stream, 1), Some((Vec::new(), stream.len())));
    }
}

#[test]
fn what_a_server_might_read_differently_is_refused() {
    for stream in [
        &b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"[..],
        b"POST / HTTP/1.1\r\nContent-Length: +1\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost : a.test\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test@b.test\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n\0GET / HTTP/1.1\r\n",
        b"\x15\x03\x01\x00\x02\x01\x5a",
        &[b"GET / HTTP/1.1\r\nA: ", &[b'a'; MAX_HELD][..]].concat(),
    ] {
        assert_eq!(inspect(stream, 4096), None, "{}", stream.escape_ascii());
    }
}

proptest! {
    #![proptest_config(fuzz::config())]

    #[test]
    fn every_request_is_judged_however_the_bytes_arrive(size in 1..300usize) {
        prop_assert_eq!(names(REQUESTS.as_bytes(), size).unwrap(), ["a.test", "b.test", "d.test", "c.test", "e.test"]);
    }

    #[test]
    fn no_byte_of_a_hello_leaves_before_its_name_is_judged(size in 1..100usize, record in 1..100usize) {
        let stream = hello("A.test", record);
        prop_assert_eq!(inspect(&stream, size), Some((vec![("a.test".into(), 0)], stream.len())));
    }

    #[test]
    fn damaged_streams_get_the_same_verdict_however_they_arrive(
        stream in prop_oneof![fuzz::damaged(REQUESTS.into()), fuzz::damaged(hello("a.test", 40))],
        size in 1..50usize,
    ) {
        prop_assert_eq!(names(&stream, size), names(&stream, stream.len() + 1));
    }
}
