use std::thread;

use redis::{Client, Commands, Connection, RedisResult};

fn main() -> RedisResult<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [port, protocol, job] = &arguments[..] else {
        panic!("expected a port, a protocol and a job");
    };
    let client = Client::open(format!("redis://127.0.0.1:{port}/?protocol=resp{protocol}"))?;
    match job.as_str() {
        "leaderboard" => leaderboard(&mut client.get_connection()?)?,
        "rate_limiter" => rate_limiter(&client)?,
        "queue" => queue(&client)?,
        other => panic!("no job is called {other}"),
    }
    println!("ok");
    Ok(())
}

fn leaderboard(redis: &mut Connection) -> RedisResult<()> {
    let player = |number: u32| (format!("player:{number}"), f64::from(number) + 0.5);
    let players: Vec<_> = (0..500).map(player).collect();
    let mut pipeline = redis::pipe();
    for (name, score) in &players {
        pipeline.zadd("board", name, score);
    }
    pipeline.exec(redis)?;

    let mut scanned: Vec<(String, f64)> = redis.zscan("board")?.collect::<RedisResult<_>>()?;
    scanned.sort_by(|a, b| a.1.total_cmp(&b.1));
    assert_eq!(scanned, players);
    let total: f64 = redis.zincr("board", "player:7", 1000)?;
    assert_eq!(total, 1007.5);
    let top: Vec<(String, f64)> = redis.zrevrange_withscores("board", 0, 1)?;
    assert_eq!(top, [("player:7".into(), total), player(499)]);
    let place: Option<usize> = redis.zrevrank("board", "player:499")?;
    assert_eq!(place, Some(1));
    Ok(())
}

/// Admits ten requests in a window of 1000, checked and recorded under WATCH.
fn admit(redis: &mut Connection, now: i64) -> RedisResult<bool> {
    redis::transaction(redis, &["requests"], |redis, pipeline| {
        let recent: usize = redis.zcount("requests", now - 999, "+inf")?;
        if recent >= 10 {
            return Ok(Some(false));
        }
        pipeline.zrembyscore("requests", "-inf", now - 1000);
        pipeline.zadd("requests", now, now).expire("requests", 600);
        Ok(pipeline.query::<Option<()>>(redis)?.map(|()| true))
    })
}

fn rate_limiter(client: &Client) -> RedisResult<()> {
    for start in [0, 5000] {
        let admitted = thread::scope(|scope| {
            let request = |now| scope.spawn(move || admit(&mut client.get_connection()?, now));
            let requests: Vec<_> = (start..start + 40).map(request).collect();
            let results = requests.into_iter().map(|request| request.join().unwrap());
            results.collect::<RedisResult<Vec<bool>>>()
        })?;
        assert_eq!(admitted.into_iter().filter(|&yes| yes).count(), 10);
    }
    let ttl: i64 = client.get_connection()?.ttl("requests")?;
    assert!((1..=600).contains(&ttl));
    Ok(())
}

/// Takes jobs until one is not a number.
fn work(client: &Client) -> RedisResult<Vec<u32>> {
    let mut redis = client.get_connection()?;
    let mut done = Vec::new();
    loop {
        let (_key, job, _score): (String, String, f64) = redis.bzpopmin("jobs", 0.0)?;
        match job.parse() {
            Ok(number) => done.push(number),
            Err(_) => return Ok(done),
        }
    }
}

fn queue(client: &Client) -> RedisResult<()> {
    let mut redis = client.get_connection()?;
    let mut done = Vec::new();
    thread::scope(|scope| -> RedisResult<()> {
        let workers = [(); 3].map(|()| scope.spawn(|| work(client)));
        for number in 0..100 {
            let () = redis.zadd("jobs", number, number)?;
        }
        let () = redis.zadd_multiple("jobs", &[(1000, "a"), (1000, "b"), (1000, "c")])?;
        for worker in workers {
            done.extend(worker.join().unwrap()?);
        }
        Ok(())
    })?;
    done.sort_unstable();
    assert!(done.into_iter().eq(0..100));
    let nothing: Option<(String, String, f64)> = redis.bzpopmin("jobs", 0.01)?;
    assert_eq!(nothing, None);
    Ok(())
}
