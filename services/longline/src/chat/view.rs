//! Drawing the terminal client.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize as _},
    text::{Line, Span},
    widgets::{Block, List, ListState, Paragraph},
};

use super::model::{Model, Room};
use crate::describe::{describe, printable};

pub(super) const HELP: &str = "/to USER · /group NAME USER… · ↑↓ switch · PgUp older · Esc quit";

pub(super) fn draw(frame: &mut Frame, model: &mut Model) {
    let [main, input, status] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(3), Constraint::Length(1)]).areas(frame.area());
    let [list, log] = Layout::horizontal([Constraint::Length(26.min(main.width / 3)), Constraint::Fill(1)]).areas(main);
    draw_list(frame, list, model);
    draw_log(frame, log, model);

    let typed = Span::raw(printable(&model.input));
    let width = typed.width() as u16;
    let hidden = width.saturating_sub(input.width.saturating_sub(3));
    frame.render_widget(Paragraph::new(typed).scroll((0, hidden)).block(Block::bordered()), input);
    frame.set_cursor_position((input.x + 1 + width - hidden, input.y + 1));

    let state =
        if model.online { format!(" {} ", model.user).black().on_green() } else { " offline ".white().on_red() };
    let notice = if model.notice.is_empty() { HELP.dim() } else { printable(&model.notice).yellow() };
    let unsent = if model.unsent > 0 { format!(" {} unsent ", model.unsent) } else { " ".into() };
    frame.render_widget(Line::from(vec![state, unsent.bold(), notice]), status);
}

fn draw_list(frame: &mut Frame, area: Rect, model: &Model) {
    let rooms = model.rooms();
    let items = rooms.iter().map(|(_, room)| match (room.state.unread, room.state.mentioned) {
        (0, _) => Line::raw(printable(room.title())),
        (unread, mentioned) => {
            Line::raw(format!("{}({unread}) {}", if mentioned { "@" } else { "" }, printable(room.title()))).bold()
        }
    });
    let mut state = ListState::default().with_selected(rooms.iter().position(|(id, _)| **id == model.selected));
    let list =
        List::new(items).block(Block::bordered().title(" Conversations ")).highlight_style(Style::new().reversed());
    frame.render_stateful_widget(list, area, &mut state);
}

fn draw_log(frame: &mut Frame, area: Rect, model: &mut Model) {
    let Some(room) = model.room() else {
        return frame
            .render_widget(Paragraph::new("Type /to USER to start a conversation.").block(Block::bordered()), area);
    };
    let typing: Vec<_> = room.typing.keys().map(|user| printable(user)).collect();
    let typing = if typing.is_empty() { String::new() } else { format!(" {} typing… ", typing.join(", ")) };
    let block = Block::bordered().title(format!(" {} ", printable(room.title()))).title_bottom(typing.italic());
    let inner = block.inner(area);
    let wanted = model.scroll + usize::from(inner.height);
    let newest_first = room
        .events
        .values()
        .rev()
        .flat_map(|event| lines(event, room, &model.user, inner.width.into()).into_iter().rev());
    let mut shown: Vec<_> = newest_first.take(wanted).collect();
    (model.at_top, model.scroll) = (shown.len() < wanted, shown.len().saturating_sub(inner.height.into()));
    shown.reverse();
    frame.render_widget(Paragraph::new(shown).block(block), area);
}

fn lines(event: &im_proto::v1::Event, room: &Room, user: &str, width: usize) -> Vec<Line<'static>> {
    let (own, mut text) = (event.sender == user, describe(event));
    if let Some(direct) = room.state.direct.as_ref().filter(|_| own && event.message().is_some()) {
        text += if event.seq <= direct.peer_read {
            " ✓✓"
        } else if event.seq <= direct.peer_delivered {
            " ✓"
        } else {
            ""
        };
    }
    let style = if event.message().is_none() {
        Style::new().dim()
    } else if own {
        Style::new().cyan()
    } else {
        Style::new()
    };
    let (mut rows, mut used) = (vec![String::new()], 0);
    for character in text.chars() {
        let cells = Span::raw(&*character.encode_utf8(&mut [0; 4])).width();
        if used + cells > width {
            rows.push(String::new());
            used = 0;
        }
        rows.last_mut().into_iter().for_each(|row| row.push(character));
        used += cells;
    }
    rows.into_iter().map(|row| Line::styled(row, style)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use im_client::Update;
    use im_proto::v1::{self, Content, Event};
    use ratatui::{Terminal, backend::TestBackend};

    use super::*;

    #[test]
    fn the_screen_shows_unread_history_edits_and_typing_and_no_escape_codes() {
        let mut model = Model::default();
        let room = |id: &str, unread| {
            let direct = Some(v1::Direct { peer: id.into(), ..v1::Direct::default() });
            Update::Conversation(v1::Conversation {
                conversation: id.into(),
                unread,
                last_seq: unread,
                direct,
                ..v1::Conversation::default()
            })
        };
        let event = |seq, content| {
            Update::Event(Event {
                conversation: "bob".into(),
                sender: "bob".into(),
                seq,
                content: Some(content),
                ..Event::default()
            })
        };
        let edit = v1::content::Kind::Edit(v1::Edit { target: 2, text: "right".into(), custom: None });
        let typing = v1::Signal {
            conversation: "bob".into(),
            sender: "bob".into(),
            r#type: "typing".into(),
            ..v1::Signal::default()
        };
        let updates = [
            room("bob", 0),
            room("carol", 3),
            event(1, Content::text("hi\x1b[2J")),
            event(2, Content::text("wrong")),
            event(3, edit.into()),
        ];
        updates.into_iter().chain([Update::Signal(typing)]).for_each(|update| model.apply(update, Instant::now()));
        model.select("bob".into());
        let mut terminal = Terminal::new(TestBackend::new(80, 12)).unwrap();
        terminal.draw(|frame| draw(frame, &mut model)).unwrap();
        let screen = terminal.backend().to_string();
        for shown in ["(3) carol", "bob: hi\u{fffd}[2J", "bob: right (edited)", "bob typing…"] {
            assert!(screen.contains(shown), "{shown} in\n{screen}");
        }
        assert!(!screen.contains("wrong"));
    }
}
