//! Puts into words that all ranks came, but not to the same call.

use super::facts::Wait;
use super::graph::Node;
use super::mismatch::table;
use super::origin::WaitAnalysis;
use super::settings;
use crate::diagnose::candidate::Candidate;
use crate::ranges::name_ranks;
use crate::rules::wordings::{self, Wording};
use crate::rules::{Strength, Tag};

impl<'a> WaitAnalysis<'_, 'a> {
    pub fn few_out_of_step(&self, ranks: &[u32]) -> Candidate<'a> {
        let (mut nodes, mut others): (Vec<_>, Vec<_>) =
            self.graph.nodes.iter().partition(|node| ranks.binary_search(&node.waiting[0]).is_ok());
        others.sort_by_key(|node| std::cmp::Reverse(node.waiting.len()));
        let own = self.facts.describe(nodes[0].wait);
        let title = match others.first().map(|node| node.wait) {
            Some(usual) if self.facts.describe(usual) == own => {
                format!("{{who}} called {own} at another line than the others")
            }
            Some(usual) => format!("{{who}} waited in {own} while the others waited in {}", self.facts.describe(usual)),
            None => format!("{{who}} called {own}, which the other ranks never did"),
        };
        nodes.append(&mut others);
        Candidate { title: title.into(), ..self.disordered(&wordings::COLLECTIVE_OUT_OF_STEP, ranks, &nodes) }
    }

    pub fn deadlock(&self, nodes: &[usize], blamed: &[u32]) -> Candidate<'a> {
        let mut nodes: Vec<&Node<'_, 'a>> = nodes.iter().map(|&index| &self.graph.nodes[index]).collect();
        nodes.sort_by_key(|node| node.waiting.len());
        let has_pairs = nodes.iter().any(|node| node.wait.call.operation().is_point_to_point());
        let wording =
            if has_pairs { &wordings::COLLECTIVE_DEADLOCK_POINT_TO_POINT } else { &wordings::COLLECTIVE_DEADLOCK };
        let mut candidate = self.disordered(wording, blamed, &nodes);
        candidate.title = match nodes[..] {
            [odd, .., usual] if !blamed.is_empty() => format!(
                "{{who}} waited in {} while the others waited in {}",
                self.facts.describe(odd.wait),
                self.facts.describe(usual.wait)
            )
            .into(),
            [only] => format!("Every rank waited in {} and none answered", only.wait.call.operation()).into(),
            _ => wording.title.into(),
        };
        for node in nodes.iter().take(4).filter(|node| node.lacking().next().is_some()) {
            let (waiting, lacking) = (name_ranks(&node.waiting), name_ranks(&node.lacking().collect::<Vec<_>>()));
            candidate.details.push(format!("In {}, {waiting} waited for {lacking}.", self.facts.describe(node.wait)));
        }
        let named = self.facts.ranks.values().filter_map(|rank_facts| rank_facts.named.as_ref());
        candidate.evidence.extend(named.take(2).map(|named| named.citation.clone()));
        if blamed.is_empty() {
            candidate.look_at.ranks = nodes.iter().flat_map(|node| &node.waiting).copied().collect();
            candidate.look_at.ranks.sort_unstable();
        }
        candidate
    }

    /// Two sides in different calls, of which the files cannot say which is wrong or whose ranks they are.
    pub fn divided(&self, sides: [&Wait<'a>; 2]) -> Candidate<'a> {
        let [one, other] = sides.map(|wait| self.facts.describe(wait));
        let mut candidate = self.disordered(&wordings::COLLECTIVE_OUT_OF_STEP, &[], &Vec::from_iter(&self.graph.nodes));
        candidate.title = format!("Ranks waited in {one} and in {other} at the same time").into();
        if candidate.evidence.is_empty() {
            candidate.evidence = sides.map(|wait| wait.call.cite(self.attempt, String::new)).into();
            let places = sides
                .iter()
                .filter_map(|wait| Some(format!("The {} is at {}.", wait.call.operation(), wait.call.place()?)));
            candidate.details.extend(places);
        }
        candidate
    }

    fn disordered(&self, wording: &Wording, ranks: &[u32], nodes: &[&Node<'_, 'a>]) -> Candidate<'a> {
        let calls = nodes.iter().map(|node| (&node.waiting[..], &node.wait.call));
        Candidate {
            strength: Strength::Indirect,
            evidence: nodes.iter().take(3).map(|node| self.cite(node)).collect(),
            tables: (!nodes.is_empty()).then(|| table("Who waited where".to_owned(), calls)).into_iter().collect(),
            time: nodes.first().and_then(|node| node.wait.began()),
            settings: if self.facts.has_dumps { Vec::new() } else { vec![settings::COMPARE_CALLS.to_owned()] },
            ..self.blaming(wording, ranks)
        }
        .tagged(Tag::Absence)
    }
}
