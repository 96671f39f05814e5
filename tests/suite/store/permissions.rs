//! Who may do what.

use im_chat::Permission;
use im_proto::v1::{ErrorCode, FriendAction, GroupUpdated, Role};

use super::*;

on_both_stores!(roles_decide_in_a_group, settings_hold_clients_back_and_not_the_api);

const WHO: [&str; 7] = ["", "owner", "admin", "member", "muted", "former", "stranger"];
/// The seq of the message by `author` that every group here has.
const MESSAGE: u64 = 2;

fn role(user: &str, role: Role) -> Kind {
    Kind::RoleChanged(v1::RoleChanged { user: user.into(), role: role.into() })
}

fn mute(user: &str) -> Kind {
    Kind::MemberSilenced(v1::MemberSilenced { user: user.into(), silenced: true })
}

async fn new_group(chat: &Chat, owner: &str) -> String {
    let members = ["owner", "admin", "admin2", "member", "author", "muted", "former"];
    let settings = v1::GroupCreated { owner: owner.into(), joinable: true, ..Default::default() };
    let group = chat.group("", &members, settings).await;
    let steps = [
        ("author", text("hi")),
        ("", role("admin", Role::Admin)),
        ("", role("admin2", Role::Admin)),
        ("", mute("muted")),
        ("", remove(&["former"])),
    ];
    let steps = steps.map(|(who, content)| (actor(who), command::Kind::Send(sending(&group, content))));
    assert!(chat.batch(steps.into()).await.iter().all(Result::is_ok));
    group
}

async fn roles_decide_in_a_group(chat: Chat) {
    let update = |update| Kind::GroupUpdated(update);
    let silence = update(GroupUpdated { silenced: Some(true), ..Default::default() });
    let freeze = update(GroupUpdated { frozen: Some(true), ..Default::default() });
    let (dissolve, all) = (Kind::GroupDissolved(v1::Empty {}), v1::Message { mention_all: true, ..Default::default() });
    // A letter for each of WHO: allowed (+), Forbidden, Not a member, Silenced, Read-only, Conflict or Invalid.
    let table = [
        ("owner", None, text("hi"), "++++SNN"),
        ("owner", None, Kind::Message(v1::Message { text: "hi".into(), ..all }), "+++FSNN"),
        ("owner", None, edit(MESSAGE, "new"), "+FFFSNN"),
        ("owner", None, recall(MESSAGE), "+++FFNN"),
        ("owner", None, react(MESSAGE, "👍", false), "I+++SNN"),
        ("owner", None, silence.clone(), "+++FFNN"),
        ("owner", None, freeze.clone(), "+FFFFNN"),
        ("owner", None, add(&["new"]), "+++FFNN"),
        ("owner", None, remove(&["author"]), "+++FFNN"),
        ("owner", None, remove(&["admin2"]), "++FFFNN"),
        ("owner", None, remove(&["owner"]), "+CFFFNN"),
        ("owner", None, remove(&["member"]), "++++FNN"),
        ("owner", None, mute("author"), "+++FFNN"),
        ("owner", None, mute("admin2"), "++FFFNN"),
        ("owner", None, role("author", Role::Admin), "++FFFNN"),
        ("owner", None, role("author", Role::Owner), "++FFFNN"),
        ("owner", None, dissolve.clone(), "++FFFNN"),
        ("owner", None, Kind::JoinRequested(Default::default()), "ICCCC++"),
        ("owner", Some(role("member", Role::Owner)), dissolve.clone(), "+FF+FNN"),
        ("owner", Some(silence), text("hi"), "+++SSNN"),
        ("owner", Some(freeze), text("hi"), "+RRRRNN"),
        ("owner", Some(dissolve), text("hi"), "RRRRRNN"),
        ("", None, add(&["new"]), "+FFFFNN"),
        ("", None, remove(&["member"]), "+FFFFNN"),
    ];
    for (owner, before, content, expected) in table {
        let mut outcomes = String::new();
        for who in WHO {
            let group = new_group(&chat, owner).await;
            if let Some(before) = &before {
                chat.send("", &group, before.clone()).await;
            }
            let state = chat.summary("", &group).await;
            outcomes.push(match chat.try_send(who, sending(&group, content.clone())).await {
                Ok(_) => '+',
                Err(error) => {
                    assert_eq!(chat.summary("", &group).await, state, "a refusal changes nothing");
                    use ErrorCode::*;
                    std::assert_matches!(
                        error.code(),
                        Forbidden | NotAMember | Silenced | ReadOnly | Conflict | Invalid
                    );
                    error.code().name().to_uppercase().remove(0)
                }
            });
        }
        assert_eq!(outcomes, expected, "{content:?} after {before:?}");
    }
}

async fn settings_hold_clients_back_and_not_the_api(mut chat: Chat) {
    use Permission::*;
    let all = chat.settings.client_permissions.clone();
    for permission in all.iter().copied().filter(|permission| *permission != Upload) {
        chat.settings.client_permissions.clone_from(&all);
        let group = new_group(&chat, "owner").await;
        chat.settings.client_permissions.retain(|kept| *kept != permission);
        let attempt = async |prefix: &str| {
            let who = |name| format!("{prefix}{name}");
            let send = async |name, at, content| chat.try_send(&who(name), sending(at, content)).await.err();
            let read = async |read| chat.read(read).await.err();
            match permission {
                SendMessage => send("author", &group, text("hi")).await,
                StartDirect => send("author", "@new", text("hi")).await,
                Edit => send("author", &group, edit(MESSAGE, "new")).await,
                Recall => send("author", &group, recall(MESSAGE)).await,
                React => send("author", &group, react(MESSAGE, "👍", false)).await,
                CreateGroup => send("author", "", Kind::GroupCreated(Default::default())).await,
                ManageGroup => send("owner", &group, add(&["new"])).await,
                LeaveGroup => send("author", &group, remove(&["author"])).await,
                RequestJoin => send("stranger", &group, Kind::JoinRequested(Default::default())).await,
                Befriend => send("author", "@other", befriend(FriendAction::Request)).await,
                Block => {
                    let mark = v1::Mark { to: "pest".into(), blocked: Some(true), ..Default::default() };
                    chat.command(&who("author"), command::Kind::Mark(mark)).await.err()
                }
                SetProfile => chat.command(&who("author"), command::Kind::SetProfile(Default::default())).await.err(),
                Signal => {
                    let signal = v1::Signal { conversation: group.clone(), r#type: "x".into(), ..Default::default() };
                    read(Read::Signal(actor(&who("author")), signal, 0)).await
                }
                WatchPresence => {
                    let watch = v1::Query { kind: Some(query::Kind::Watch(Default::default())) };
                    read(Read::Query(actor(&who("author")), watch)).await
                }
                Upload => unreachable!("uploads are tested over HTTP"),
            }
        };
        assert_eq!(attempt("").await.map(|error| error.code()), Some(ErrorCode::NotPermitted), "{permission:?}");
        assert_eq!(attempt("api:").await, None, "{permission:?}");
    }
}
