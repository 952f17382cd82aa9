//! quick_cache as a contender in bench/l1.py, which describes the protocol.

use quick_cache::{sync::Cache, OptionsBuilder, UnitWeighter};
use std::{env, fs, hint::black_box, io, sync::Arc, thread, time::Instant};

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

fn key_of(number: u32) -> Vec<u8> {
    format!("order:{number}").as_bytes().to_vec()
}

fn value_of(key: &[u8]) -> [u8; VALUE_SIZE] {
    let mut value = [key[key.len() - 1]; VALUE_SIZE];
    value[0] = key[key.len() - 2];
    value
}

trait Value: Clone + AsRef<[u8]> + Send + Sync + From<[u8; VALUE_SIZE]> {}
impl<V: Clone + AsRef<[u8]> + Send + Sync + From<[u8; VALUE_SIZE]>> Value for V {}

/// Returns the number of loads.
fn read<V: Value, const LOADS: bool>(
    cache: &Cache<Vec<u8>, V>,
    requests: &[Request],
    first: usize,
    reads: usize,
) -> usize {
    let mut loads = 0;
    for at in first..first + reads {
        let request = &requests[at & (requests.len() - 1)];
        let key = &request.bytes[..request.len as usize];
        let held = if LOADS {
            let load = || {
                loads += 1;
                Ok::<V, ()>(V::from(value_of(key)))
            };
            cache.get_or_insert_with(key, load).ok()
        } else {
            cache.get(key)
        };
        let value = black_box(held.as_ref().expect("a miss").as_ref());
        assert!(value[0] == key[key.len() - 2] && value[VALUE_SIZE - 1] == key[key.len() - 1]);
    }
    loads
}

fn serve<V: Value>(tuned: bool, keys: usize, capacity: usize, requests: &[Request]) {
    // To hold everything it needs spare capacity, since a shard evicts when it alone is full.
    let holds_all = capacity >= keys;
    let capacity = if holds_all { 2 * keys } else { capacity };
    let mut options = OptionsBuilder::new();
    options
        .estimated_items_capacity(capacity)
        .weight_capacity(capacity as u64);
    if tuned {
        options.shards(64);
    }
    let options = options.build().unwrap();
    let cache = Cache::with_options(options, UnitWeighter, <_>::default(), <_>::default());
    for key in (0..keys as u32).map(key_of) {
        let value = V::from(value_of(&key));
        cache.insert(key, value);
    }
    let read = if holds_all {
        read::<V, false>
    } else {
        read::<V, true>
    };
    println!("ready");
    for line in io::stdin().lines() {
        let line = line.unwrap();
        let order: Vec<usize> = line
            .split(' ')
            .take(3)
            .map(|n| n.parse().unwrap())
            .collect();
        let (threads, first, reads) = (order[0], order[1], order[2]);
        let began = Instant::now();
        let loads: usize = thread::scope(|scope| {
            let cache = &cache;
            let readers: Vec<_> = (0..threads)
                .map(|thread| first + thread * requests.len() / threads)
                .map(|first| scope.spawn(move || read(cache, requests, first, reads)))
                .collect();
            readers
                .into_iter()
                .map(|reader| reader.join().unwrap())
                .sum()
        });
        println!("{} {loads}", began.elapsed().as_secs_f64());
    }
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let (keys, capacity) = (arguments[2].parse().unwrap(), arguments[3].parse().unwrap());
    let requests: Vec<Request> = fs::read(&arguments[4])
        .unwrap()
        .chunks(4)
        .map(|draw| Request::new(u32::from_ne_bytes(draw.try_into().unwrap())))
        .collect();
    match arguments[1].as_str() {
        "fixed" => serve::<[u8; VALUE_SIZE]>(true, keys, capacity, &requests),
        variant => serve::<Arc<[u8]>>(variant != "untuned", keys, capacity, &requests),
    }
}
