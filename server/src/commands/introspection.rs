//! COMMAND and HELP, which describe the command table.

use std::iter;

use zstore::Pattern;

use super::parse;
use crate::call::{Action, Call, Command};
use crate::failure::{Failure, Outcome};
use crate::resp::Reply;
use crate::spec::{Flags, Group, Keys};

type Entry = (&'static Group<Action>, &'static Command);

fn top_level(call: &Call<'_>) -> impl Iterator<Item = Entry> + use<> {
    call.table.groups.iter().flat_map(|group| group.commands.iter().map(move |command| (group, command)))
}

fn with_subcommands(call: &Call<'_>) -> impl Iterator<Item = Entry> + use<> {
    top_level(call)
        .flat_map(|(group, command)| iter::once(command).chain(command.subcommands).map(move |each| (group, each)))
}

/// The commands that the request names, or else all.
fn requested(call: &Call<'_>) -> Outcome<Vec<Option<Entry>>> {
    let names = call.args.tail(2);
    call.work.spend(names.len() * 100)?;
    let find =
        |name: &[u8]| with_subcommands(call).find(|(_, command)| name.eq_ignore_ascii_case(command.name.as_bytes()));
    if names.len() > with_subcommands(call).count() * 8 {
        return Err("ERR too many command names".into());
    }
    Ok(if names.is_empty() { top_level(call).map(Some).collect() } else { names.iter().map(find).collect() })
}

fn statuses<'a>(out: &mut Reply, items: impl IntoIterator<Item = &'a str>) {
    let items: Vec<_> = items.into_iter().collect();
    out.set(items.len());
    items.iter().for_each(|item| out.status(item));
}

fn flag_names(command: &Command, names: &'static [(Flags, &str)]) -> impl Iterator<Item = &'static str> {
    names.iter().filter(|(flag, _)| command.has(*flag)).map(|(_, name)| *name)
}

fn categories((group, command): Entry) -> impl Iterator<Item = &'static str> {
    const ACCESS: &[(Flags, &str)] = &[(Flags::READ, "@read"), (Flags::WRITE, "@write"), (Flags::ADMIN, "@admin")];
    let speed = if command.has(Flags::FAST) { "@fast" } else { "@slow" };
    let blocking = flag_names(command, &[(Flags::BLOCKS, "@blocking")]);
    flag_names(command, ACCESS).chain(group.category).chain([speed]).chain(blocking)
}

fn describe(out: &mut Reply, (group, command): Entry) {
    const FLAGS: &[(Flags, &str)] = &[
        (Flags::WRITE, "write"),
        (Flags::READ, "readonly"),
        (Flags::GROWS, "denyoom"),
        (Flags::ADMIN, "admin"),
        (Flags::BLOCKS, "blocking"),
        (Flags::FAST, "fast"),
        (Flags::NO_AUTH, "no_auth"),
        (Flags::NO_MULTI, "no_multi"),
    ];
    let (fixed, counted) = match command.key_positions {
        Keys::None => (None, None),
        Keys::Range { first, last } => (Some((i64::from(first), i64::from(last))), None),
        Keys::Counted { count } => (None, Some(i64::from(count))),
        Keys::Stored => (Some((1, 1)), Some(2)),
    };
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity.into());
    statuses(out, flag_names(command, FLAGS).chain(counted.map(|_| "movablekeys")));
    fixed.map_or([0; 3], |(first, last)| [first, last, 1]).into_iter().for_each(|number| out.integer(number));
    statuses(out, categories((group, command)));
    out.set(0); // Tips.
    out.set(fixed.iter().len() + counted.iter().len());
    let access = if command.has(Flags::WRITE.and(Flags::SCRIPT)) { "RW" } else { "RO" };
    if let Some((first, last)) = fixed {
        let last = if last < 0 { last } else { last - first };
        key_spec(out, access, first, "range", [("lastkey", last), ("keystep", 1), ("limit", 0)]);
    }
    if let Some(count) = counted {
        let access = if fixed.is_some() { "RO" } else { access };
        key_spec(out, access, count, "keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", 1)]);
    }
    match command.subcommands.len() {
        0 => out.set(0),
        len => out.array(len),
    }
    command.subcommands.iter().for_each(|subcommand| describe(out, (group, subcommand)));
}

fn key_spec(out: &mut Reply, access: &str, index: i64, kind: &str, fields: [(&str, i64); 3]) {
    out.map(3);
    out.bulk("flags");
    statuses(out, [access]);
    for (step, kind, fields) in [("begin_search", "index", &[("index", index)][..]), ("find_keys", kind, &fields)] {
        out.bulk(step);
        out.map(2);
        ["type", kind, "spec"].iter().for_each(|text| out.bulk(text));
        out.map(fields.len());
        for &(name, value) in fields {
            out.bulk(name);
            out.integer(value);
        }
    }
}

pub fn info(call: &mut Call<'_>) -> Outcome {
    let entries = requested(call)?;
    call.work.spend(entries.len() * 10)?;
    call.out.array(entries.len());
    for entry in entries {
        match entry {
            Some(entry) => describe(call.out, entry),
            None => call.out.null(),
        }
    }
    Ok(())
}

fn document(out: &mut Reply, entries: &[Entry]) {
    out.map(entries.len());
    for &(group, command) in entries {
        let subcommands: Vec<_> = command.subcommands.iter().map(|subcommand| (group, subcommand)).collect();
        out.bulk(command.name);
        out.map(3 + usize::from(!subcommands.is_empty()));
        ["summary", command.summary, "group", group.name].iter().for_each(|text| out.bulk(text));
        out.bulk("arguments");
        document_arguments(out, command.syntax);
        if !subcommands.is_empty() {
            out.bulk("subcommands");
            document(out, &subcommands);
        }
    }
}

/// Enough for the hints of `redis-cli`: each fixed argument, then all the rest as one.
fn document_arguments(out: &mut Reply, syntax: &str) {
    let (fixed, rest) = syntax.split_at(syntax.find('[').unwrap_or(syntax.len()));
    let arguments: Vec<_> = fixed.split(' ').chain([rest]).filter(|argument| !argument.is_empty()).collect();
    out.array(arguments.len());
    for argument in arguments {
        out.map(3);
        ["name", argument, "type", "string", "display_text", argument].iter().for_each(|text| out.bulk(text));
    }
}

pub fn docs(call: &mut Call<'_>) -> Outcome {
    let entries: Vec<_> = requested(call)?.into_iter().flatten().collect();
    call.work.spend(entries.len() * 10)?;
    document(call.out, &entries);
    Ok(())
}

pub fn count(call: &mut Call<'_>) -> Outcome {
    call.out.count(top_level(call).count());
    Ok(())
}

pub fn list(call: &mut Call<'_>) -> Outcome {
    let mut entries: Vec<_> = with_subcommands(call).collect();
    let filter = call.args.tail(2);
    if !filter.is_empty() {
        if filter.len() != 3 || !filter[0].eq_ignore_ascii_case(b"filterby") {
            return Err(Failure::SYNTAX);
        }
        let value = parse::pattern(&filter[2])?.to_ascii_lowercase();
        match &*parse::keyword(&filter[1]) {
            b"module" => entries.clear(),
            b"aclcat" => entries.retain(|&entry| categories(entry).any(|name| name.as_bytes()[1..] == value)),
            b"pattern" => {
                let pattern = Pattern::new(value);
                entries.retain(|(_, command)| pattern.matches(command.name.as_bytes()));
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    call.out.bulks(entries.iter().map(|(_, command)| command.name));
    Ok(())
}

pub fn getkeys(call: &mut Call<'_>) -> Outcome {
    let request = call.args.tail(2);
    let command = call.table.find(request).ok_or("ERR Invalid command specified")?;
    if command.key_positions == Keys::None {
        return Err("ERR The command has no key arguments".into());
    } else if !command.accepts_len(request.len()) {
        return Err("ERR Invalid number of arguments specified for command".into());
    }
    let keys: Vec<_> = command.keys(request).collect();
    if keys.len() <= usize::from(command.key_positions == Keys::Stored) && !command.has(Flags::SCRIPT) {
        return Err("ERR Invalid arguments specified for command".into());
    }
    call.out.bulks(keys.iter());
    Ok(())
}

pub fn help(call: &mut Call<'_>) -> Outcome {
    let subcommands = call.table.find_by_name(&call.args[0]).map_or(&[][..], |command| command.subcommands);
    call.out.array(1 + subcommands.len() * 2);
    call.out.status(&format!("{} <subcommand> [<argument> ...]. Subcommands are:", call.name().to_uppercase()));
    for subcommand in subcommands {
        call.out.status(format!("{} {}", subcommand.own_name().to_uppercase(), subcommand.syntax).trim_end());
        call.out.status(&format!("    {}", subcommand.summary));
    }
    Ok(())
}
