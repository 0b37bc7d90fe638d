//! Whatever plugin is behind one registration socket, judged by the check for its type.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::dra::{Dra, get_info};
use super::{Call, Check, Input, Manner, Node, Step, csi, device};
use crate::model::Address;
use crate::model::reason::Failure;
use crate::proto::registration::PluginInfo;

pub struct Registered {
    socket: PathBuf,
    node: Node,
    info: Rc<OnceCell<PluginInfo>>,
    judge: Option<Box<dyn Check>>,
}

impl Registered {
    /// The cell gets the plugin's answer to GetInfo.
    pub fn new(socket: PathBuf, node: &Node) -> (Self, Rc<OnceCell<PluginInfo>>) {
        let info = Rc::default();
        (
            Self {
                socket,
                node: node.clone(),
                info: Rc::clone(&info),
                judge: None,
            },
            info,
        )
    }

    /// Whether a pass means more than that GetInfo answered.
    pub fn can_judge(info: &PluginInfo) -> bool {
        ["DRAPlugin", "CSIPlugin", "DevicePlugin"].contains(&info.r#type.as_str())
    }

    /// An endpoint is a host path, and the plugins directory may be mounted elsewhere.
    fn mounted_endpoint(&self, info: &PluginInfo) -> PathBuf {
        match info.endpoint.split_once("/plugins/") {
            Some((_, within)) => self.node.plugins.join(within),
            None => self.given_endpoint(info),
        }
    }

    fn given_endpoint(&self, info: &PluginInfo) -> PathBuf {
        match info
            .endpoint
            .strip_prefix("unix://")
            .unwrap_or(&info.endpoint)
        {
            "" => self.socket.clone(),
            path => Path::new(path).into(),
        }
    }
}

impl Check for Registered {
    fn step(&mut self, input: Input<'_>) -> Step {
        if let Some(judge) = &mut self.judge {
            return judge.step(input);
        }
        let judge = match (input, self.info.get()) {
            (Input::Start, _) => return Step::Call(vec![get_info(&self.socket, Manner::Kept)]),
            (Input::Reply(call, reply), _) => {
                let info = match call.decode(reply) {
                    Ok(info) => self.info.get_or_init(|| info),
                    Err(failure) => return Step::Done(Err(failure)),
                };
                match info.r#type.as_str() {
                    "DRAPlugin" => Box::new(Dra::pinned(&info.name, &self.socket, &self.node)),
                    _ if Self::can_judge(info) => return Step::Exists(self.mounted_endpoint(info)),
                    _ => return Step::Done(Ok(())),
                }
            }
            (Input::Exists(mounted), Some(info)) => {
                let path = if mounted {
                    self.mounted_endpoint(info)
                } else {
                    self.given_endpoint(info)
                };
                let at = if info.r#type == "CSIPlugin" {
                    csi::at
                } else {
                    device::at
                };
                at(Address::Unix(path))
            }
            _ => return Step::WAIT,
        };
        self.judge.insert(judge).step(Input::Start)
    }

    fn overdue(&self, stall: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
        self.judge.as_ref()?.overdue(stall)
    }
}
