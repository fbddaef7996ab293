//! Joins neighbours in execution order, where a scope has more parts than there is room for.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::fold::{Form, Group, LEAST_ROOM};
use super::region::Region;
use crate::report::names;
use crate::support::{HashMap, IndexSet};

/// The most parts that a repeated layer may have.
const LONGEST_PERIOD: usize = 96;
/// Two of a kind are often a coincidence.
const FEWEST_REPEATS: usize = 3;
/// Smaller constants are axes and the like, which the first of several layers may hold for all.
const SMALLEST_WEIGHT: u64 = 256;

pub(super) struct Runs<'r, 'a> {
    region: &'r Region<'a>,
    /// The number of items that are being folded.
    total: usize,
    /// By item, a hash of its op, its cost and its weights. A group's is the sum of its items'.
    signatures: Vec<u64>,
}

impl<'r, 'a> Runs<'r, 'a> {
    pub fn new(region: &'r Region<'a>, total: usize) -> Self {
        let mut signatures = vec![0_u64; region.homes.len()];
        for (index, (item, home)) in region.inventory.items.iter().zip(&region.homes).enumerate() {
            if let Some(home) = *home
                && (home == index || item.bytes >= SMALLEST_WEIGHT)
            {
                let hash = FixedState::default().hash_one((item.node.op(), item.bytes, item.flops));
                signatures[home] = signatures[home].wrapping_add(hash);
            }
        }
        Self { region, total, signatures }
    }

    /// At most `room` groups, joined in the way that tells most.
    pub fn fit(&self, mut parts: Vec<Group<'a>>, room: usize) -> Vec<Group<'a>> {
        if parts.len() > room {
            parts = self.join_stems(parts, room);
        }
        if parts.len() > room / 2 {
            parts = self.join_repeats(parts);
        }
        if parts.len() > room {
            let starts = self.narrow_places(&parts, room);
            parts = join(parts, &starts, |_, last| Form::Run { last });
        }
        parts
    }

    /// Keras has no scopes for blocks, but calls their layers `conv2_block1_relu` and so on.
    fn join_stems(&self, parts: Vec<Group<'a>>, room: usize) -> Vec<Group<'a>> {
        for words in (1..=names::MOST_WORDS).rev() {
            let stem = |place: usize| names::stem(parts[place].name, words);
            let is_start = |&place: &usize| place == 0 || stem(place) != stem(place - 1);
            let starts: Vec<_> = (0..parts.len()).filter(is_start).take(room + 1).collect();
            if !(LEAST_ROOM..=room).contains(&starts.len()) || !is_even(&parts, &starts) {
                continue;
            }
            // A stem only names a run if no part outside starts with it.
            let mut stems = HashMap::default();
            for (start, end) in spans(&starts, parts.len()) {
                let shared = names::common_start(parts[start..end].iter().map(|part| part.name));
                if parts.iter().filter(|part| part.name.starts_with(shared)).count() == end - start {
                    stems.insert(parts[start].name, shared);
                }
            }
            let mut joined = join(parts, &starts, |_, last| Form::Run { last });
            for group in joined.iter_mut().filter(|group| matches!(group.form, Form::Run { .. })) {
                if let Some(stem) = stems.get(group.name) {
                    (group.name, group.form) = (stem, Form::Stem);
                }
            }
            return joined;
        }
        parts
    }

    /// Of a layer that repeats, the first copy stays open if it has several parts.
    fn join_repeats(&self, parts: Vec<Group<'a>>) -> Vec<Group<'a>> {
        let signature = |part: &Group| part.items.iter().fold(0_u64, |sum, &it| sum.wrapping_add(self.signatures[it]));
        let signatures: Vec<_> = parts.iter().map(signature).collect();
        let (mut starts, mut repeats, mut place) = (Vec::new(), HashMap::default(), 0);
        while place < parts.len() {
            let (period, times) = longest_repeat(&signatures[place..]);
            let open = if period > 1 { period } else { 0 };
            starts.extend(place..=place + open);
            if times > 1 {
                repeats.insert(place + open, (period, times));
            }
            place += period * times;
        }
        join(parts, &starts, |start, last| match repeats[&start] {
            (1, times) => Form::Alike { last, times },
            (period, times) => Form::Again { last, times: times - 1, period },
        })
    }

    /// Where to start at most `room` runs so that few arrows pass between them.
    fn narrow_places(&self, parts: &[Group], room: usize) -> Vec<usize> {
        let widths = self.widths(parts);
        // A large scope stays apart, to be opened in its turn.
        let is_apart = |place: &usize| parts[*place].form == Form::Scope && parts[*place].is_large(self.total);
        let apart = (0..parts.len()).filter(is_apart).flat_map(|place| [place, place + 1]);
        let mut starts: IndexSet<_> = [0].into_iter().chain(apart).filter(|&it| it < parts.len()).take(room).collect();
        let free = room - starts.len();

        // A model's blocks end at its narrowest places, so take all of those if they fit.
        let mut sorted = widths[1..].to_vec();
        let too_wide = *sorted.select_nth_unstable(free).1;
        let narrow: Vec<_> = (0..parts.len()).filter(|&place| place == 0 || widths[place] < too_wide).collect();
        if narrow.len() > free / 4 && is_even(parts, &narrow) {
            starts.extend(narrow);
        } else {
            let count = free.div_ceil(2);
            let step = parts.len() / (count + 1);
            for middle in (1..=count).map(|number| number * parts.len() / (count + 1)) {
                let window = middle - step / 3..=middle + step / 3;
                starts.extend(window.min_by_key(|&place| (widths[place], place.abs_diff(middle))));
            }
        }
        starts.sort_unstable();
        starts.into_iter().collect()
    }

    /// For each part, how many of those before it are read by it or by one after it.
    fn widths(&self, parts: &[Group]) -> Vec<isize> {
        let mut place_of = vec![None; self.region.homes.len()];
        for (place, part) in parts.iter().enumerate() {
            part.items.iter().for_each(|&index| place_of[index] = Some(place));
        }
        let mut last_readers: Vec<_> = (0..parts.len()).collect();
        for (place, part) in parts.iter().enumerate() {
            let sources = part.items.iter().flat_map(|&index| self.region.item(index).sources());
            for source in sources.filter(|&it| self.region.item(it).flag.is_none()).filter_map(|it| place_of[it]) {
                last_readers[source] = last_readers[source].max(place);
            }
        }
        let mut widths = vec![0; parts.len() + 1];
        for (place, last_reader) in last_readers.into_iter().enumerate() {
            widths[place + 1] += 1;
            widths[last_reader + 1] -= 1;
        }
        widths.pop();
        for place in 1..widths.len() {
            widths[place] += widths[place - 1];
        }
        widths
    }
}

/// The period and the number of the repeats that cover most from the start. With none, both are 1.
fn longest_repeat(signatures: &[u64]) -> (usize, usize) {
    let (mut best_period, mut best_times) = (1, 1);
    for period in 1..=LONGEST_PERIOD.min(signatures.len() / FEWEST_REPEATS) {
        if best_times > 1 && period % best_period == 0 && period < best_period * best_times {
            continue;
        }
        let times = 1 + signatures.iter().zip(&signatures[period..]).take_while(|(a, b)| a == b).count() / period;
        if times >= FEWEST_REPEATS && period * times > best_period * best_times {
            (best_period, best_times) = (period, times);
        }
    }
    (best_period, best_times)
}

fn spans(starts: &[usize], end: usize) -> impl Iterator<Item = (usize, usize)> {
    starts.iter().copied().zip(starts.iter().copied().skip(1).chain([end]))
}

/// Whether no run of several parts would hold most of the nodes.
fn is_even(parts: &[Group], starts: &[usize]) -> bool {
    let size = |parts: &[Group]| parts.iter().map(|part| part.items.len()).sum::<usize>();
    let total = size(parts);
    spans(starts, parts.len()).all(|(start, end)| end - start == 1 || 2 * size(&parts[start..end]) <= total)
}

/// One group from each start to the next. `form` is asked for those of several parts, by their start and last name.
fn join<'a>(parts: Vec<Group<'a>>, starts: &[usize], form: impl Fn(usize, &'a str) -> Form<'a>) -> Vec<Group<'a>> {
    let spans = spans(starts, parts.len());
    let mut parts = parts.into_iter();
    let run = |(start, end): (usize, usize)| {
        let mut run = parts.next().expect("each start is a part's");
        for part in parts.by_ref().take(end - start - 1) {
            run.form = form(start, part.last_name());
            run.items.extend(part.items);
        }
        run.items.sort_unstable();
        run
    };
    spans.map(run).collect()
}
