//! Just enough HTTP/1.1 to see a response exactly as it was sent.

use std::io::{BufRead, BufReader, Read, Write};

use super::socket::{Address, Socket, read_until_closed};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and headers, as sent.
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        let (_, value) = fields.find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        Some(value.trim())
    }
}

#[track_caller]
pub fn get(address: &Address, path: &str) -> Response {
    let mut connection = Connection::open(address);
    connection.send(&request("GET", path));
    connection.receive()
}

pub fn request(method: &str, path: &str) -> String {
    format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

pub struct Connection(BufReader<Socket>);

impl Connection {
    pub fn open(address: &Address) -> Self {
        Self(BufReader::new(address.connect()))
    }

    pub fn socket(&self) -> &Socket {
        self.0.get_ref()
    }

    #[track_caller]
    pub fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) -> Response {
        let mut response = self.receive_head();
        response.body = String::from_utf8(self.receive_body(&response)).unwrap();
        response
    }

    #[track_caller]
    pub fn receive_body(&mut self, head: &Response) -> Vec<u8> {
        if head.header("transfer-encoding") != Some("chunked") {
            let length = head.header("content-length").expect("no length");
            return self.receive_bytes(length.parse().unwrap());
        }
        let mut body = Vec::new();
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).unwrap();
            let length = usize::from_str_radix(line.trim_end(), 16).expect("the body is cut");
            body.extend(self.receive_bytes(length));
            assert_eq!(self.receive_bytes(2), b"\r\n");
            if length == 0 {
                return body;
            }
        }
    }

    #[track_caller]
    fn receive_bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    pub fn receive_head(&mut self) -> Response {
        let head = read_head(&mut self.0).unwrap();
        assert!(head.starts_with("HTTP/1."), "not a response: {head:?}");
        Response {
            status: head[9..12].parse().unwrap(),
            head,
            body: String::new(),
        }
    }

    /// The server closes, having sent nothing more.
    #[track_caller]
    pub fn assert_closes(mut self) {
        assert_eq!(self.0.buffer(), b"");
        assert_eq!(read_until_closed(self.0.get_mut()), b"");
    }
}

/// Reads through the blank line, or to the end of the stream.
pub fn read_head(reader: &mut impl BufRead) -> std::io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    Ok(head)
}
