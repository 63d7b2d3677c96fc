//! The subcommands of SLOWLOG.

use super::expiry::unix_millis;
use crate::call::Call;
use crate::failure::Outcome;
use crate::resp::number;

pub fn get(call: &mut Call<'_>) -> Outcome {
    let count = match call.args.get(2).map(number::parse_integer) {
        _ if call.args.len() > 3 => {
            return Err("ERR unknown subcommand or wrong number of arguments for 'GET'. Try SLOWLOG HELP.".into());
        }
        None => 10,
        Some(Some(count @ -1..)) => count.try_into().unwrap_or(usize::MAX),
        Some(_) => return Err("ERR count should be greater than or equal to -1".into()),
    };
    call.work.spend(count.min(call.server.slowlog.len()) * 32)?;
    let entries = call.server.slowlog.newest(count);
    call.out.array(entries.len());
    for entry in entries {
        call.out.array(6);
        call.out.integer(entry.id);
        call.out.integer(unix_millis(entry.ended) / 1000);
        call.out.integer(entry.time.as_micros() as i64);
        call.out.bulks(entry.words.iter());
        call.out.bulk(&entry.client_address);
        call.out.bulk(&entry.client_name);
    }
    Ok(())
}

pub fn len(call: &mut Call<'_>) -> Outcome {
    call.out.count(call.server.slowlog.len());
    Ok(())
}

pub fn reset(call: &mut Call<'_>) -> Outcome {
    call.server.slowlog.clear();
    call.out.ok();
    Ok(())
}
