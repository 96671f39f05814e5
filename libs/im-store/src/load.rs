//! The query behind each kind of fact.
//!
//! Second tables are reached by correlated subqueries, not joins. That leaves the planner one plan,
//! the right one, whatever it believed about the tables' sizes when it cached it.

use std::hash::Hash;

use im_chat::{
    Facts,
    facts::{Lookup, Run, UserSpan},
    limits::PAGE_BYTES,
    records::{Class, Logged},
};
use im_proto::{
    EventId,
    internal::{Positions, Subscription},
    v1::Tally,
};

use crate::sql::{Answer, Call, Result, Row, Statement, Value, key, only, rows, sql};

/// A reply about the journal must fit gRPC's message limit on a database of many partitions.
const JOURNAL_BYTES: usize = 512 * 1024;

type Fill = Box<dyn FnOnce(&mut Facts, &mut std::vec::IntoIter<Answer>) -> Result<()> + Send>;

/// Puts the answers to [`plan`]'s calls where they belong.
pub(crate) struct Fills(Vec<Fill>);

impl Fills {
    pub fn apply(self, facts: &mut Facts, mut answers: std::vec::IntoIter<Answer>) -> Result<()> {
        self.0.into_iter().try_for_each(|fill| fill(facts, &mut answers))
    }
}

/// Appends the calls that answer all that `facts` wants.
pub(crate) fn plan(facts: &mut Facts, database: &str, timeline: &'static Statement, calls: &mut Vec<Call>) -> Fills {
    let mut plan = Plan { facts, calls, fills: Vec::new() };
    plan.heads(database, timeline);
    plan.rows();
    plan.log();
    plan.counts();
    plan.lists();
    Fills(plan.fills)
}

struct Plan<'a> {
    facts: &'a mut Facts,
    calls: &'a mut Vec<Call>,
    fills: Vec<Fill>,
}

impl Plan<'_> {
    fn heads(&mut self, database: &str, timeline: &'static Statement) {
        if self.facts.heads.take_wanted().is_empty() {
            return;
        }
        let heads = sql!(Each, "SELECT position FROM heads ORDER BY partition");
        self.calls.extend([Call::one(timeline, []), Call::one(heads, [])]);
        let database = database.to_owned();
        self.fills.push(Box::new(move |facts, answers| {
            let timeline = only(answers.next())?.text()?;
            let positions = rows(answers.next(), Row::int)?;
            facts.heads.insert((), Positions { database, timeline, positions });
            Ok(())
        }));
    }

    fn rows(&mut self) {
        self.ask(
            |facts| &mut facts.files,
            sql!(Select, "SELECT record FROM files WHERE id = $1"),
            |id| key![*id],
            first(Row::record),
        );
        self.ask(
            |facts| &mut facts.devices,
            sql!(Select, "SELECT record FROM devices WHERE id = $1"),
            |id| key![id],
            first(Row::record),
        );
        self.ask(
            |facts| &mut facts.conversations,
            sql!(Select, "SELECT record FROM conversations WHERE id = $1"),
            |id| key![*id],
            first(Row::record),
        );
        self.ask(
            |facts| &mut facts.members,
            sql!(Select, "SELECT record FROM members WHERE conversation = $1 AND user_id = $2"),
            |(id, user)| key![*id, user],
            first(Row::record),
        );
        self.ask(
            |facts| &mut facts.users,
            sql!(Select, "SELECT record FROM users WHERE id = $1"),
            |user| key![user],
            first(Row::record),
        );
        self.ask(
            |facts| &mut facts.bans,
            sql!(Each, "SELECT record FROM bans ORDER BY network"),
            |()| [],
            all(Row::record),
        );
        self.ask(
            |facts| &mut facts.reactions,
            sql!(Select, "SELECT emoji FROM reactions WHERE conversation = $1 AND seq = $2 AND user_id = $3"),
            |((id, seq), user)| key![*id, *seq, user],
            all(Row::text),
        );
    }

    fn log(&mut self) {
        macro_rules! events {
            ($($rest:literal),*) => {
                sql!(Select, concat!("SELECT conversation, seq, id, messages_before, body FROM ", $($rest),*))
            };
        }
        macro_rules! run {
            ($order:literal) => {
                events!(
                    "(SELECT *, sum(length(body)) OVER (ORDER BY seq ",
                    $order,
                    " ROWS UNBOUNDED PRECEDING) AS bytes
                      FROM events WHERE conversation = $1 AND seq BETWEEN $2 AND $3) AS run
                     WHERE bytes - length(body) < $4 ORDER BY seq ",
                    $order
                )
            };
        }
        let run = |run: &Run| key![run.conversation, run.first, run.last, PAGE_BYTES];
        self.ask(|facts| &mut facts.events_by_id, events!("events WHERE id = $1"), |id| key![*id], first(logged));
        self.ask(
            |facts| &mut facts.events,
            events!("events WHERE conversation = $1 AND seq = $2"),
            |(id, seq)| key![*id, *seq],
            first(logged),
        );
        self.ask(
            |facts| &mut facts.sent,
            events!("events WHERE conversation = $1 AND sender = $2 AND seq BETWEEN $3 AND $4 ORDER BY seq LIMIT 100"),
            |span| key![span.conversation, &span.user, span.first, span.last],
            all(logged),
        );
        self.ask(|facts| &mut facts.forward, run!("ASC"), run, all(logged));
        self.ask(|facts| &mut facts.backward, run!("DESC"), run, all(logged));
        self.ask(
            |facts| &mut facts.journal,
            sql!(
                Select,
                "SELECT position, entry FROM
                   (SELECT *, sum(length(entry)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes
                    FROM journal WHERE partition = $1 AND position > $2 AND position <= $3) AS run
                 WHERE bytes - length(entry) < $4 ORDER BY position"
            ),
            |run| key![run.partition, run.after, run.through.min(run.after + 4096), JOURNAL_BYTES],
            all(|row| Ok((row.int()?, row.blob()?))),
        );
    }

    fn counts(&mut self) {
        let span = |span: &UserSpan| key![span.conversation, &span.user, span.first, span.last];
        let count = |rows| first(Row::int)(rows).map(Option::unwrap_or_default);
        let any = |rows: Vec<Row>| Ok(!rows.is_empty());
        self.ask(
            |facts| &mut facts.live_before,
            sql!(
                Select,
                "SELECT messages_before - (SELECT CAST(coalesce(sum(recalled), 0) AS bigint) FROM (
                     SELECT recalled FROM recalls WHERE conversation = $1 AND width = 4096 AND first_seq < $2 / 4096 * 4096
                     UNION ALL SELECT recalled FROM recalls
                     WHERE conversation = $1 AND width = 64 AND first_seq >= $2 / 4096 * 4096 AND first_seq < $2 / 64 * 64
                     UNION ALL SELECT recalled FROM recalls
                     WHERE conversation = $1 AND width = 1 AND first_seq >= $2 / 64 * 64 AND first_seq < $2) AS stretches)
                 FROM events WHERE conversation = $1 AND seq = $2"
            ),
            |(id, seq)| key![*id, *seq],
            count,
        );
        self.ask(
            |facts| &mut facts.authored,
            sql!(
                Select,
                "SELECT count(*) FROM events WHERE conversation = $1 AND sender = $2 AND live = 1 AND seq BETWEEN $3 AND $4"
            ),
            span,
            count,
        );
        self.ask(
            |facts| &mut facts.mentioned,
            sql!(
                Select,
                "SELECT 1 WHERE
                   EXISTS (SELECT 1 FROM mentions
                           WHERE conversation = $1 AND user_id = $2 AND seq BETWEEN $3 AND $4 AND sender <> $2)
                   OR EXISTS (SELECT 1 FROM mentions
                              WHERE conversation = $1 AND user_id = '' AND seq BETWEEN $3 AND $4 AND sender <> $2)"
            ),
            span,
            any,
        );
        self.ask(
            |facts| &mut facts.tallies,
            sql!(
                Select,
                "SELECT seq, emoji, people, mine FROM
                   (SELECT seq, emoji, count(*) AS people, max(CASE WHEN user_id = $2 THEN 1 ELSE 0 END) AS mine,
                           row_number() OVER (PARTITION BY seq ORDER BY count(*) DESC, emoji) AS place
                    FROM reactions WHERE conversation = $1 AND seq BETWEEN $3 AND $4 GROUP BY seq, emoji) AS tallies
                 WHERE place <= 20 ORDER BY seq, place"
            ),
            span,
            all(|row| {
                Ok(Tally { target: row.int()?, emoji: row.text()?, count: row.int()?, mine: row.int::<u8>()? == 1 })
            }),
        );
        self.ask(
            |facts| &mut facts.in_many_groups,
            sql!(Select, "SELECT 1 FROM (SELECT 1 FROM members WHERE user_id = $1 AND standing + 0 = 2 LIMIT 1 OFFSET 32) AS many"),
            |user| key![user],
            any,
        );
        self.ask(
            |facts| &mut facts.share_group,
            sql!(
                Select,
                "SELECT 1 FROM members AS mine WHERE user_id = $1 AND standing + 0 = 2
                   AND (SELECT standing FROM members WHERE user_id = $2 AND conversation = mine.conversation) = 2
                 AND (SELECT class FROM conversations WHERE id = mine.conversation) <> $3 LIMIT 1"
            ),
            |(one, other)| key![one, other, Class::Dissolved as i64],
            any,
        );
    }

    fn lists(&mut self) {
        self.ask(
            |facts| &mut facts.unfinished,
            sql!(
                Select,
                "SELECT conversation FROM members WHERE user_id = $1 AND left_at = 0
                   AND read < (SELECT last_seq FROM conversations WHERE id = conversation) LIMIT 1000"
            ),
            |user| key![user],
            all(Row::conversation),
        );
        self.ask(
            |facts| &mut facts.changed,
            sql!(
                Select,
                "SELECT conversation FROM members WHERE user_id = $1 AND conversation BETWEEN $2 AND $3
                   AND (position > $4
                        OR left_at = 0 AND (SELECT position FROM conversations WHERE id = conversation) > $4)
                 ORDER BY conversation LIMIT $5"
            ),
            |list| key![&list.user, list.first, list.last, list.position, list.limit],
            all(Row::conversation),
        );
        self.ask(
            |facts| &mut facts.recent,
            sql!(
                Select,
                "SELECT coalesce((
                     SELECT CASE left_at WHEN 0 THEN active_at ELSE left_at END FROM conversations
                     WHERE id = conversation AND ($4 = '' OR $4 = kind)
                       AND (CASE left_at WHEN 0 THEN active_at ELSE left_at END, id) < ($2, $3)), 0) AS at, conversation
                 FROM members WHERE user_id = $1 AND pinned >= $5 ORDER BY at DESC, conversation DESC LIMIT $6"
            ),
            |list| key![&list.user, list.before.0, list.before.1, &list.kind, list.only_pinned, list.limit],
            // Those that are not wanted sort last. Filtering on `at` in SQL would work it out twice.
            |rows| {
                all(|row| Ok((row.int()?, row.conversation()?)))(rows)
                    .map(|found| found.into_iter().take_while(|(at, _)| *at > 0).collect())
            },
        );
        self.ask(
            |facts| &mut facts.rosters,
            sql!(
                Select,
                "SELECT user_id, record FROM members
                 WHERE conversation = $1 AND standing = $2 AND standing >= 2 AND user_id > $3
                   AND delivered >= $4 AND read >= $5
                 ORDER BY user_id LIMIT $6"
            ),
            |list| key![list.conversation, list.standing as i64, &list.after, list.delivered, list.read, list.limit],
            all(|row| Ok((row.text()?, row.record()?))),
        );
        self.ask(
            |facts| &mut facts.contacts,
            sql!(
                Select,
                "SELECT conversation FROM members WHERE user_id = $1 AND conversation > $2 AND standing = 1
                   AND (SELECT class FROM conversations WHERE id = conversation) = $3
                 ORDER BY conversation LIMIT $4"
            ),
            |list| key![&list.user, list.after, Class::Contact as i64, list.limit],
            all(Row::conversation),
        );
        self.ask(
            |facts| &mut facts.subscriptions,
            sql!(
                Select,
                "WITH mine AS MATERIALIZED (
                   SELECT conversation, (SELECT last_seq FROM conversations WHERE id = conversation AND class = $2) AS seq
                   FROM members WHERE user_id = $1 AND standing + 0 = 2)
                 SELECT conversation, seq FROM mine WHERE seq > 0"
            ),
            |user| key![user, Class::Topic as i64],
            all(|row| Ok(Subscription { conversation: row.blob()?, as_of: row.int()? })),
        );
    }

    fn ask<K: Hash + Eq + Send + 'static, V: 'static, const N: usize>(
        &mut self,
        lookup: fn(&mut Facts) -> &mut Lookup<K, V>,
        statement: &'static Statement,
        key: fn(&K) -> [Value; N],
        value: impl Fn(Vec<Row>) -> Result<V> + Send + 'static,
    ) {
        let keys = lookup(self.facts).take_wanted();
        if keys.is_empty() {
            return;
        }
        self.calls.push(Call::new(statement, keys.iter().map(key)));
        self.fills.push(Box::new(move |facts, answers| {
            let lookup = lookup(facts);
            for (key, rows) in keys.into_iter().zip(answers.next().into_iter().flatten()) {
                lookup.insert(key, value(rows)?);
            }
            Ok(())
        }));
    }
}

fn first<T>(parse: fn(&mut Row) -> Result<T>) -> impl Fn(Vec<Row>) -> Result<Option<T>> {
    move |mut rows| rows.first_mut().map(parse).transpose()
}

fn all<T>(parse: fn(&mut Row) -> Result<T>) -> impl Fn(Vec<Row>) -> Result<Vec<T>> {
    move |mut rows| rows.iter_mut().map(parse).collect()
}

fn logged(row: &mut Row) -> Result<Logged> {
    Ok(Logged {
        conversation: row.conversation()?,
        seq: row.int()?,
        id: EventId(row.id()?),
        messages_before: row.int()?,
        body: row.record()?,
    })
}
