//! Recovers from a stored report's words what it has no field for. The words here are those of the releases that
//! wrote such reports, and do not follow later rewordings.

use super::{Finding, HeadlineKind, Report, Verdict};

impl Report {
    pub(crate) fn kind_of_headline(&self) -> HeadlineKind {
        self.headline_kind.unwrap_or_else(|| match &self.headline {
            _ if self.verdict != Verdict::Healthy => HeadlineKind::Failure,
            headline if headline.starts_with("The job is slow: ") => HeadlineKind::Slowness,
            headline if headline.starts_with("No failure was found, but ") => HeadlineKind::Warning,
            _ => HeadlineKind::Ending,
        })
    }
}

impl Finding {
    pub(crate) fn title_without_subject(&self) -> &str {
        let is_of_subject = |word: &&str| {
            word.contains(|c: char| c.is_ascii_digit())
                || ["Rank", "Ranks", "ranks", "All", "A", "process", "The", "job", "step"].contains(&word.trim_end())
        };
        self.predicate.as_deref().unwrap_or_else(|| {
            &self.title[self.title.split_inclusive(' ').take_while(is_of_subject).map(str::len).sum()..]
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_count_only_where_the_field_is_missing() {
        let older = Report { headline: "The job is slow: the others wait for rank 2".to_owned(), ..Report::default() };
        assert_eq!(older.kind_of_headline(), HeadlineKind::Slowness);
        let newer = Report { headline_kind: Some(HeadlineKind::Ending), ..older };
        assert_eq!(newer.kind_of_headline(), HeadlineKind::Ending);

        let older = Finding { title: "All 8 ranks lost rank 2".to_owned(), ..Finding::default() };
        assert_eq!(older.title_without_subject(), "lost rank 2");
        let newer = Finding { predicate: Some("lost a peer".to_owned()), ..older };
        assert_eq!(newer.title_without_subject(), "lost a peer");
    }
}
