//! `longline chat`: a terminal client on the Rust SDK.

mod model;
mod view;

use std::{
    io::IsTerminal as _,
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use crossterm::event::{Event as Input, EventStream, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use futures_util::{FutureExt as _, StreamExt as _, future::LocalBoxFuture, stream::FuturesUnordered};
use im_client::{Client, Options, Start, Target, Update, Updates};
use im_proto::v1::{self, Content, Error};

use self::model::Model;
use crate::talk::is_final;

const TYPING_EVERY: Duration = Duration::from_secs(3);

pub(crate) async fn run(mut options: Options) -> anyhow::Result<()> {
    ensure!(std::io::stdout().is_terminal(), "`chat` needs a terminal; `tail` and `send` do not");
    options.start = Start::Now;
    let (client, updates) = Client::connect(options)?;
    let mut terminal = ratatui::try_init()?;
    let mut chat =
        Chat { client: client.clone(), model: Model::default(), requests: FuturesUnordered::new(), typed_at: None };
    // A terminal without it sends a pasted text line by line.
    let _ = crossterm::execute!(std::io::stdout(), crossterm::event::EnableBracketedPaste);
    let outcome = chat.run(&mut terminal, updates).await;
    let _ = crossterm::execute!(std::io::stdout(), crossterm::event::DisableBracketedPaste);
    ratatui::restore();
    if chat.model.unsent > 0 {
        eprintln!("{} messages had no ack yet, and may not have been sent.", chat.model.unsent);
    }
    client.close().await;
    outcome
}

/// What a finished request does to the model.
type Effect = Box<dyn FnOnce(&mut Model)>;

struct Chat {
    client: Client,
    model: Model,
    requests: FuturesUnordered<LocalBoxFuture<'static, Effect>>,
    typed_at: Option<Instant>,
}

impl Chat {
    async fn run(&mut self, terminal: &mut ratatui::DefaultTerminal, mut updates: Updates) -> anyhow::Result<()> {
        let (mut inputs, mut frames, mut changed) =
            (EventStream::new(), tokio::time::interval(Duration::from_millis(30)), true);
        loop {
            tokio::select! {
                _ = frames.tick() => {
                    if std::mem::take(&mut changed) || self.model.expire_typing(Instant::now()) {
                        self.keep_up();
                        terminal.draw(|frame| view::draw(frame, &mut self.model))?;
                    }
                    continue;
                }
                Some(update) = updates.next() => match update {
                    Update::Disconnected(close) if is_final(&close, !self.model.user.is_empty()) => bail!("{close}"),
                    update => self.model.apply(update, Instant::now()),
                },
                Some(effect) = self.requests.next() => effect(&mut self.model),
                Some(input) = inputs.next() => match input? {
                    Input::Key(key) if key.kind == KeyEventKind::Press && !self.press(key) => return Ok(()),
                    Input::Paste(text) => self.model.input += &text.replace("\r\n", "\n").replace('\r', "\n"),
                    _ => {}
                },
            }
            changed = true;
        }
    }

    /// Returns `false` to quit.
    fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => return false,
            KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => self.model.input.clear(),
            KeyCode::Char(_) if [KeyModifiers::CONTROL, KeyModifiers::ALT].contains(&key.modifiers) => {}
            KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::BackTab => self.model.select_next(-1),
            KeyCode::Down | KeyCode::Tab => self.model.select_next(1),
            KeyCode::PageUp => self.model.scroll += 10,
            KeyCode::PageDown => self.model.scroll = self.model.scroll.saturating_sub(10),
            KeyCode::Backspace => _ = self.model.input.pop(),
            KeyCode::Enter => return self.submit(),
            KeyCode::Char(character) => {
                self.model.input.push(character);
                let is_due = self.typed_at.is_none_or(|at| at.elapsed() > TYPING_EVERY);
                if let Some(target) = self.model.target().filter(|_| is_due && !self.model.input.starts_with('/')) {
                    self.typed_at = Some(Instant::now());
                    self.client.typing(target);
                }
            }
            _ => {}
        }
        true
    }

    fn submit(&mut self) -> bool {
        let line = std::mem::take(&mut self.model.input);
        (self.typed_at, self.model.scroll, self.model.notice) = (None, 0, String::new());
        match (&line.split_whitespace().collect::<Vec<_>>()[..], self.model.target()) {
            ([], _) => {}
            (["/quit"], _) => return false,
            (["/to", user], _) => self.model.open_direct(user),
            (["/group", name, members @ ..], _) => {
                let profile = Some(v1::Profile { name: (*name).to_owned(), ..v1::Profile::default() });
                let group = v1::GroupCreated {
                    profile,
                    members: members.iter().map(ToString::to_string).collect(),
                    ..Default::default()
                };
                self.request(self.client.create_group(group), |model, ack| model.select(ack.conversation));
            }
            ([first, ..], Some(target)) if !first.starts_with('/') => {
                self.model.unsent += 1;
                self.request(self.client.send(target, Content::text(&line)).map(Ok), |model, outcome| {
                    model.unsent -= 1;
                    outcome.err().into_iter().for_each(|error| model.notice = error.to_string());
                });
            }
            _ => (self.model.notice, self.model.input) = (view::HELP.into(), line),
        }
        true
    }

    /// Asks for what the screen lacks, and marks what it shows as read.
    fn keep_up(&mut self) {
        for id in self.model.take_stale() {
            self.request(self.client.conversation(&id), |model, found| {
                found.into_iter().for_each(|found| model.describe(found))
            });
        }
        if let Some(history) = self.model.wanted_history() {
            self.request(self.client.history(history), Model::add_history);
        }
        if let Some((id, seq)) = self.model.read_selected() {
            self.client.mark_read(&id, seq);
        }
    }

    fn request<T: 'static>(
        &self,
        request: impl Future<Output = Result<T, Error>> + 'static,
        done: impl FnOnce(&mut Model, T) + 'static,
    ) {
        let effect = |outcome: Result<T, Error>| -> Effect {
            Box::new(|model| match outcome {
                Ok(value) => done(model, value),
                Err(error) => model.notice = error.to_string(),
            })
        };
        self.requests.push(request.map(effect).boxed_local());
    }
}

impl Model {
    fn target(&self) -> Option<Target> {
        let room = self.room()?;
        Some(
            room.state
                .direct
                .as_ref()
                .map_or_else(|| Target::conversation(&self.selected), |direct| Target::user(&direct.peer)),
        )
    }
}
