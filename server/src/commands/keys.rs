//! Commands on whole keys.

use zstore::{Encoding, Error, Mode, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};

pub fn del<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.count(store.del_multiple(call.args.tail(1).iter()));
    Ok(())
}

pub fn exists<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let keys = call.args.tail(1);
    let found = store.exists_multiple(keys.iter());
    call.found_key = found == 1 && keys.len() == 1;
    call.out.count(found);
    Ok(())
}

pub fn type_of<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.found_key = store.exists(&call.args[1]);
    call.out.status(if call.found_key { "zset" } else { "none" });
    Ok(())
}

pub fn rename<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    store.rename(&call.args[1], &call.args[2])?;
    call.out.ok();
    Ok(())
}

pub fn renamenx<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.count(store.rename_nx(&call.args[1], &call.args[2])?);
    Ok(())
}

pub fn copy<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let (from, to, mut options) = (&call.args[1], &call.args[2], call.args.tail(3));
    let mut replace = false;
    while let Some(option) = options.shift() {
        match &*parse::keyword(option) {
            b"replace" => replace = true,
            b"db" => parse::database(parse::value(&mut options)?)?,
            _ => return Err(Failure::SYNTAX),
        }
    }
    call.work.spend_on_writing(usize::MAX, || store.zcard(from))?;
    let copied = if replace { store.copy(from, to).map(|()| true) } else { store.copy_nx(from, to) };
    call.out.count(copied != Err(Error::NoSuchKey) && copied?);
    Ok(())
}

pub fn randomkey<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.optional_bulk(store.randomkey());
    Ok(())
}

pub fn dbsize<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.count(store.dbsize());
    Ok(())
}

pub fn flushall<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    if !parse::is_flush_mode(call.args.tail(1)) {
        return Err(Failure::SYNTAX);
    }
    call.work.heavy()?;
    store.flushall();
    call.out.ok();
    Ok(())
}

pub fn function_flush(call: &mut Call<'_>) -> Outcome {
    if !parse::is_flush_mode(call.args.tail(2)) {
        return Err("ERR FUNCTION FLUSH only supports SYNC|ASYNC option".into());
    }
    call.out.ok();
    Ok(())
}

pub fn encoding<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.optional_bulk(store.encoding(&call.args[2]).map(|encoding| match encoding {
        Encoding::Packed => "listpack",
        Encoding::Indexed => "skiplist",
    }));
    Ok(())
}

pub fn refcount<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    if store.exists(&call.args[2]) {
        call.out.integer(1)
    } else {
        call.out.null()
    }
    Ok(())
}

pub fn memory_usage<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let (key, mut options) = (&call.args[2], call.args.tail(3));
    // SAMPLES is checked and then ignored, as the store counts everything.
    while let Some(option) = options.shift() {
        if !option.eq_ignore_ascii_case(b"samples") || parse::integer(parse::value(&mut options)?)? < 0 {
            return Err(Failure::SYNTAX);
        }
    }
    call.work.spend_on_reading(usize::MAX, || store.zcard(key))?;
    match store.memory_usage(key) {
        Some(bytes) => call.out.count(bytes),
        None => call.out.null(),
    }
    Ok(())
}
