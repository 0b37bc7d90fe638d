//! `status`: print what a running `serve` thinks.

use std::task::{Poll, ready};
use std::time::Duration;

use super::output::Outcome;
use crate::server::EXIT_CODE_HEADER;
use crate::sys::{EventLoop, Task, earliest, logging};
use crate::transport::http_client::{Exchange, OutgoingRequest, Part};
use crate::transport::{Address, Connector, NO_ANSWER};
use crate::verdict::{Code, Failure};

pub struct Status {
    pub address: Address,
    pub json: bool,
    pub timeout: Duration,
}

struct Asking {
    connector: Connector,
    exchange: Option<Exchange>,
    exit_code: Option<u8>,
}

impl Status {
    pub fn run(self) -> Outcome {
        let mut event_loop = EventLoop::new()?;
        let (task, deadline) = (event_loop.task(), event_loop.now() + self.timeout);
        let mut asking = Asking {
            connector: Connector::new(self.address.clone(), None),
            exchange: None,
            exit_code: None,
        };
        let failure = loop {
            match self.advance(&mut asking, &mut event_loop, &task) {
                Poll::Ready(Ok(exit_code)) => return Ok(exit_code),
                Poll::Ready(Err(failure)) => break failure,
                _ if event_loop.now() >= deadline => break Failure::new(Code::Timeout, NO_ANSWER),
                Poll::Pending => {}
            }
            let dial = (asking.connector.deadline()).filter(|_| asking.exchange.is_none());
            task.wake_at(earliest([Some(deadline), dial]));
            event_loop.next()?;
        };
        let address = &self.address;
        logging::say(&format!(
            "plugprobe: cannot ask the server at {address}: {failure}"
        ));
        Ok(failure.code.exit_status())
    }

    fn advance(
        &self,
        asking: &mut Asking,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Result<u8, Failure>> {
        let exchange = match &mut asking.exchange {
            Some(exchange) => exchange,
            none => {
                let stream = ready!(asking.connector.poll_stream(event_loop, task))?;
                let request = OutgoingRequest {
                    method: "GET",
                    target: if self.json { "/status" } else { "/status?text" },
                    headers: &[("Host", &self.address.authority())],
                    body: &[],
                };
                none.insert(Exchange::new(stream, &request))
            }
        };
        let mut parts = Vec::new();
        let outcome = exchange.advance(&mut parts, event_loop, task);
        let foreign = || Failure::new(Code::Protocol, "it is no plugprobe serve");
        for part in parts {
            match part {
                Part::Head(head) => {
                    let header = head.header(EXIT_CODE_HEADER);
                    asking.exit_code = header.and_then(|code| code.parse().ok());
                    asking.exit_code.ok_or_else(foreign)?;
                }
                Part::Body(mut bytes) => {
                    // Whatever is at that address must not steer the terminal.
                    bytes.retain(|byte| *byte == b'\n' || !byte.is_ascii_control());
                    logging::print(&bytes);
                }
            }
        }
        ready!(outcome).map_err(|cause| Failure::new(Code::Protocol, cause))?;
        Poll::Ready(asking.exit_code.ok_or_else(foreign))
    }
}
