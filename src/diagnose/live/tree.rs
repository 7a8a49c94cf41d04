//! Groups stacks into a tree of the user's own calls.

use std::collections::BTreeMap;

use super::members::{Member, system_call};
use crate::diagnose::waits::{Operation, place_of};
use crate::ranges::fold_ranks;
use crate::read::live::AwaitedKind;
use crate::{Frame, StackCall, Stacks};

const MOST_CALLS: usize = 200;

type Path = (Vec<String>, Option<u32>);

pub fn of(members: &[Member<'_>]) -> Stacks {
    let paths: Vec<Path> = members.iter().map(|own| (path(own), own.rank)).collect();
    let mut stacks = Stacks::default();
    add(&paths.iter().collect::<Vec<_>>(), 0, &mut stacks);
    stacks
}

/// The user's frames, the library's call that it stands in, and the file or lock that it waits on.
fn path(member: &Member<'_>) -> Vec<String> {
    let named = |frame: &Frame| format!("{} ({})", frame.function, place_of(frame));
    let mut path: Vec<String> = member.frames.iter().filter(|frame| frame.is_user_code()).map(named).collect();
    path.extend(match Operation::of_stack(member.frames) {
        Operation::Unknown => member.frames.last().filter(|frame| !frame.is_user_code()).map(named),
        operation => Some(operation.to_string()),
    });
    if let Some(probe) = member.probe {
        let is_telling = probe
            .awaited
            .as_ref()
            .is_some_and(|awaited| awaited.kind != AwaitedKind::Socket && !awaited.name.starts_with("pipe:"));
        let bare =
            || if probe.system_call.is_empty() { format!("state {}", probe.state) } else { probe.system_call.clone() };
        path.extend(if is_telling { system_call(probe) } else { path.is_empty().then(bare) });
    }
    path
}

fn add(paths: &[&Path], depth: usize, stacks: &mut Stacks) {
    let mut branches: BTreeMap<&str, Vec<&Path>> = BTreeMap::new();
    for &path in paths {
        path.0.get(depth).into_iter().for_each(|place| branches.entry(place).or_default().push(path));
    }
    let mut branches = Vec::from_iter(branches);
    branches.sort_by_key(|(_, paths)| paths.len());
    for (place, paths) in branches {
        if stacks.calls.len() < MOST_CALLS {
            let ranks: Vec<u32> = paths.iter().filter_map(|path| path.1).collect();
            stacks.calls.push(StackCall {
                depth: depth as u32,
                place: place.to_owned(),
                processes: paths.len() as u32,
                ranks: fold_ranks(&ranks),
            });
        } else {
            stacks.omitted += 1;
        }
        add(&paths, depth + 1, stacks);
    }
}
