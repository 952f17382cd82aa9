//! quick_cache and moka as contenders in bench/l1.py, which describes the protocol.

use foldhash::fast::RandomState;
use quick_cache::{OptionsBuilder, UnitWeighter};
use std::time::{Duration, Instant};
use std::{env, fs, hint::black_box, io, sync::Arc, thread};

const FIXED_SIZE: usize = 100;

trait Value: Clone + AsRef<[u8]> + Send + Sync + 'static {
    fn copy_of(bytes: &[u8]) -> Self;

    /// `row` has the size of a value, and is overwritten.
    fn of(key: &[u8], row: &mut [u8]) -> Self {
        row.fill(key[key.len() - 1]);
        row[0] = key[key.len() - 2];
        Self::copy_of(row)
    }
}

impl Value for Arc<[u8]> {
    fn copy_of(bytes: &[u8]) -> Self {
        bytes.into()
    }
}

impl Value for [u8; FIXED_SIZE] {
    fn copy_of(bytes: &[u8]) -> Self {
        bytes.try_into().unwrap()
    }
}

trait Contender: Sync {
    type Value: Value;
    fn hit(&self, key: &[u8]) -> Option<Self::Value>;
    fn read_through(&self, key: &[u8], load: impl FnOnce() -> Self::Value) -> Option<Self::Value>;
}

type Quick<V> = quick_cache::sync::Cache<Vec<u8>, V>;
type Moka = moka::sync::Cache<Vec<u8>, Arc<[u8]>, RandomState>;

impl<V: Value> Contender for Quick<V> {
    type Value = V;
    fn hit(&self, key: &[u8]) -> Option<V> {
        self.get(key)
    }
    fn read_through(&self, key: &[u8], load: impl FnOnce() -> V) -> Option<V> {
        self.get_or_insert_with(key, || Ok::<V, ()>(load())).ok()
    }
}

impl Contender for Moka {
    type Value = Arc<[u8]>;
    fn hit(&self, key: &[u8]) -> Option<Self::Value> {
        self.get(key)
    }
    fn read_through(&self, key: &[u8], load: impl FnOnce() -> Self::Value) -> Option<Self::Value> {
        Some(self.get_with_by_ref(key, load))
    }
}

fn quick<V: Value>(capacity: usize, tuned: bool) -> Quick<V> {
    let mut options = OptionsBuilder::new();
    options
        .estimated_items_capacity(capacity)
        .weight_capacity(capacity as u64);
    if tuned {
        options.shards(64);
    }
    let options = options.build().unwrap();
    Quick::with_options(options, UnitWeighter, <_>::default(), <_>::default())
}

fn moka(capacity: usize) -> Moka {
    moka::sync::Cache::builder()
        .initial_capacity(capacity)
        .max_capacity(capacity as u64)
        .time_to_live(Duration::from_secs(3600))
        .build_with_hasher(RandomState::default())
}

/// Keys lie in the order in which they are read, as they would in requests. Each takes `stride`
/// bytes, of which the first is its length.
struct Work<'a> {
    keys: Vec<&'a [u8]>,
    requests: Vec<u8>,
    stride: usize,
    value_size: usize,
    holds_all: bool,
}

/// Returns the number of loads.
fn read<C: Contender, const LOADS: bool>(cache: &C, work: &Work, from: usize, to: usize) -> usize {
    let (count, mut loads) = (work.requests.len() / work.stride, 0);
    let mut row = vec![0; work.value_size];
    for at in from..to {
        let request = &work.requests[(at & (count - 1)) * work.stride..];
        let key = &request[1..][..request[0] as usize];
        let held = if LOADS {
            cache.read_through(key, || {
                loads += 1;
                Value::of(key, &mut row)
            })
        } else {
            cache.hit(key)
        };
        let value = black_box(held.as_ref().expect("a miss").as_ref());
        assert!(value[0] == key[key.len() - 2] && value[work.value_size - 1] == key[key.len() - 1]);
    }
    loads
}

fn serve<C: Contender>(cache: &C, work: &Work) {
    let mut row = vec![0; work.value_size];
    for key in &work.keys {
        cache.read_through(key, || Value::of(key, &mut row));
    }
    let read = if work.holds_all {
        read::<C, false>
    } else {
        read::<C, true>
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
        let apart = work.requests.len() / work.stride / threads;
        let began = Instant::now();
        let loads: usize = thread::scope(|scope| {
            let readers: Vec<_> = (0..threads)
                .map(|thread| first + thread * apart)
                .map(|first| scope.spawn(move || read(cache, work, first, first + reads)))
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
    let text = fs::read_to_string(&arguments[2]).unwrap();
    let keys: Vec<&[u8]> = text.lines().map(str::as_bytes).collect();
    let stride = (keys.iter().map(|key| key.len()).max().unwrap() + 1).next_multiple_of(8);
    let draws = fs::read(&arguments[3]).unwrap();
    let mut requests = vec![0; draws.len() / 4 * stride];
    for (request, draw) in requests.chunks_mut(stride).zip(draws.chunks(4)) {
        let key = keys[u32::from_ne_bytes(draw.try_into().unwrap()) as usize];
        request[0] = key.len() as u8;
        request[1..][..key.len()].copy_from_slice(key);
    }
    // To hold everything a cache needs spare capacity, since a shard evicts when it alone is full.
    let capacity: usize = arguments[4].parse().unwrap();
    let holds_all = capacity >= keys.len();
    let capacity = if holds_all { 2 * capacity } else { capacity };
    let work = Work {
        keys,
        requests,
        stride,
        value_size: arguments[5].parse().unwrap(),
        holds_all,
    };
    match arguments[1].as_str() {
        "moka" => serve(&moka(capacity), &work),
        "fixed" => serve(&quick::<[u8; FIXED_SIZE]>(capacity, true), &work),
        variant => serve(&quick::<Arc<[u8]>>(capacity, variant != "untuned"), &work),
    }
}
