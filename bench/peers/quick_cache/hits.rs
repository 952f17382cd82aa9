//! quick_cache as a contender in bench/l1.py, which describes the protocol.

use quick_cache::{sync::Cache, OptionsBuilder};
use std::{env, fs, hint::black_box, io, sync::Arc, sync::Barrier, thread, time::Instant};

const VALUE_SIZE: usize = 100;

/// Keys lie in the order in which they are read, as they would in requests.
struct Request {
    bytes: [u8; 15],
    len: u8,
}

impl Request {
    fn new(number: u32) -> Self {
        let key = key_of(number);
        let mut bytes = [0; 15];
        bytes[..key.len()].copy_from_slice(&key);
        Request {
            bytes,
            len: key.len() as u8,
        }
    }
}

fn key_of(number: u32) -> Box<[u8]> {
    format!("order:{number}").into_bytes().into()
}

fn value_of(key: &[u8]) -> [u8; VALUE_SIZE] {
    let mut value = [key[key.len() - 1]; VALUE_SIZE];
    value[0] = key[key.len() - 2];
    value
}

fn read<V: Clone + AsRef<[u8]>>(
    cache: &Cache<Box<[u8]>, V>,
    requests: &[Request],
    first: usize,
    reads: usize,
) {
    for at in first..first + reads {
        let request = &requests[at & (requests.len() - 1)];
        let key = &request.bytes[..request.len as usize];
        let held = cache.get(key).expect("a miss");
        let value = black_box(held.as_ref());
        assert!(value[0] == key[key.len() - 2] && value[VALUE_SIZE - 1] == key[key.len() - 1]);
    }
}

fn serve<V: Clone + AsRef<[u8]> + Send + Sync + From<[u8; VALUE_SIZE]>>(
    keys: u32,
    requests: &[Request],
) {
    // Spare capacity, since a shard evicts when it alone is full.
    let options = OptionsBuilder::new()
        .estimated_items_capacity(keys as usize * 2)
        .weight_capacity(keys as u64 * 2)
        .shards(64)
        .build()
        .unwrap();
    let cache = Cache::with_options(
        options,
        quick_cache::UnitWeighter,
        <_>::default(),
        <_>::default(),
    );
    for key in (0..keys).map(key_of) {
        let value = V::from(value_of(&key));
        cache.insert(key, value);
    }
    println!("ready");
    for line in io::stdin().lines() {
        let order: Vec<usize> = line
            .unwrap()
            .split(' ')
            .take(3)
            .map(|n| n.parse().unwrap())
            .collect();
        let (threads, first, reads) = (order[0], order[1], order[2]);
        let start = Barrier::new(threads + 1);
        let began = thread::scope(|scope| {
            for thread in 0..threads {
                let (cache, start) = (&cache, &start);
                scope.spawn(move || {
                    start.wait();
                    read(
                        cache,
                        requests,
                        first + thread * requests.len() / threads,
                        reads,
                    );
                });
            }
            let began = Instant::now();
            start.wait();
            began
        });
        println!("{}", began.elapsed().as_secs_f64());
    }
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let keys = arguments[2].parse().unwrap();
    let requests: Vec<Request> = fs::read(&arguments[3])
        .unwrap()
        .chunks(4)
        .map(|draw| Request::new(u32::from_ne_bytes(draw.try_into().unwrap())))
        .collect();
    match arguments[1].as_str() {
        "fixed" => serve::<[u8; VALUE_SIZE]>(keys, &requests),
        _ => serve::<Arc<[u8]>>(keys, &requests),
    }
}
