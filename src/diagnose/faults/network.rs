//! A transport error is logged by the side that is still alive, so it blames the link or the far end.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Id, Note, Proposal, causes};
use crate::job::Attempt;
use crate::rules::{Strength, Tag};
use crate::{ActionKind, Category, LookAt};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let effects = lost_peers(candidates);
    effects.iter().for_each(|&id| proposal.claim(id, Claim::Follows));
    let complaints = causes(candidates).filter(|(id, candidate)| {
        candidate.has_tag(Tag::RemoteFault) && candidate.capture("peer").is_some() && effects.binary_search(id).is_err()
    });
    let link = |candidate: &Candidate<'a>| {
        let peer = attempt.host_of_address(candidate.capture("peer").unwrap_or_default());
        (candidate.process.and_then(|process| attempt.process(process).host.as_deref()), peer)
    };
    let links: BTreeSet<Connection<'_>> = complaints.clone().map(|(_, own)| link(own)).collect();
    let hub = common_end(&links);
    for (id, complaint) in complaints {
        let (reporter, peer) = link(complaint);
        if let Some((hub, others)) = hub {
            proposal.owner(id, Vec::new(), vec![hub.to_owned()]);
            proposal.note(id, about_hub(complaint, hub, others));
            continue;
        }
        proposal.owner(id, Vec::new(), reporter.into_iter().chain([peer]).map(str::to_owned).collect());
        let reporter = reporter.unwrap_or("the rank that logged it");
        let note = Note {
            title: Some(complaint.title.replace("{who}", "A rank").into()),
            details: vec![format!("The connection was from {reporter} to {peer}; either end may be at fault.")],
            look_at: Some(LookAt { ranks: complaint.ranks.clone(), hosts: Vec::new() }),
            ..Note::default()
        };
        proposal.note(id, note);
    }
    proposal
}

/// The host that complained, if known, and the one that it named.
type Connection<'a> = (Option<&'a str>, &'a str);

/// The one host at an end of nearly every failed link, and how many other hosts those lead to.
fn common_end<'a>(links: &BTreeSet<Connection<'a>>) -> Option<(&'a str, usize)> {
    let mut others: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for &(reporter, peer) in links {
        if let Some(reporter) = reporter.filter(|&reporter| reporter != peer) {
            others.entry(peer).or_default().insert(reporter);
            others.entry(reporter).or_default().insert(peer);
        }
    }
    let pairs = others.values().map(BTreeSet::len).sum::<usize>() / 2;
    let (&hub, ends) = others.iter().max_by_key(|(_, ends)| ends.len())?;
    (ends.len() >= 2 && ends.len() * 4 >= pairs * 3).then_some((hub, ends.len()))
}

fn about_hub<'a>(complaint: &Candidate<'_>, hub: &str, others: usize) -> Note<'a> {
    let can_exclude = hub.parse::<std::net::IpAddr>().is_err() && complaint.strength > Strength::Vague;
    Note {
        title: Some(Cow::Owned(format!("Connections to and from {hub} failed"))),
        details: vec![format!(
            "{hub} is the one end that the failed connections with {others} other hosts have in common."
        )],
        action: can_exclude.then_some(ActionKind::Exclude),
        advice: can_exclude.then(|| format!("Rerun without {hub}, and have it and its network link checked.").into()),
        ..Note::default()
    }
}

/// When a process dies, its peers' transports fail too. Gives those errors, in order.
fn lost_peers(candidates: &[Candidate<'_>]) -> Vec<Id> {
    const ENOUGH_DEATHS: usize = 64;
    let is_doubtful = |candidate: &Candidate<'_>| {
        candidate.is_cause() && (candidate.has_tag(Tag::RemoteFault) || candidate.has_tag(Tag::NcclResult))
    };
    if !candidates.iter().any(is_doubtful) {
        return Vec::new();
    }
    let is_death = |candidate: &&Candidate<'_>| {
        let is_any_exit =
            candidate.has_tag(Tag::ExitCode) || candidate.has_tag(Tag::Sigabrt) || candidate.has_tag(Tag::Ending);
        let is_local = !matches!(
            candidate.category,
            Category::Network | Category::Scheduler | Category::Rendezvous | Category::Hang
        );
        candidate.is_cause()
            && is_local
            && candidate.strength > Strength::Vague
            && !is_any_exit
            && !is_doubtful(candidate)
    };
    let deaths: Vec<&Candidate<'_>> = candidates.iter().filter(is_death).take(ENOUGH_DEATHS).collect();
    let lost_peer: FxHashSet<_> =
        candidates.iter().filter(|candidate| candidate.has_tag(Tag::PeerClosed)).map(|own| own.process).collect();
    let is_effect = |error: &Candidate<'_>| {
        let could_be_behind = |death: &&Candidate<'_>| {
            let is_own_effect = error.explains.iter().any(|edge| edge.tag == death.rule);
            !is_own_effect && (death.printed_late || !error.came_before(death))
        };
        let only_saw_close = error.category == Category::Network
            && error.strength == Strength::Vague
            && lost_peer.contains(&error.process);
        only_saw_close || deaths.iter().any(could_be_behind)
    };
    causes(candidates)
        .filter(|(_, candidate)| is_doubtful(candidate) && is_effect(candidate))
        .map(|(id, _)| id)
        .collect()
}
