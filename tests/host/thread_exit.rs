//! Stores work from the destructors of thread-local values, when the library's own may be gone.

use std::cell::OnceCell;
use std::thread;

use zstore::Store;

use crate::in_own_process;

/// Counts in both stores, in the second from inside a transaction of the first.
#[derive(Clone)]
struct Counter(Store, Store);

impl Counter {
    fn count(&self) {
        let counted = self.0.transaction(["k"], |outer| {
            self.1.zincr("k", "direct", 1.0)?;
            self.1.transaction(["k"], |inner| inner.zincr("k", "nested", 1.0))?;
            outer.zincr("k", "outer", 1.0)
        });
        counted.unwrap();
    }
}

struct CountOnDrop(Counter);

impl Drop for CountOnDrop {
    fn drop(&mut self) {
        self.0.count();
    }
}

#[test]
fn a_second_store_works_inside_a_transaction() {
    thread_local! {
        static FIRST: OnceCell<CountOnDrop> = const { OnceCell::new() };
        static LAST: OnceCell<CountOnDrop> = const { OnceCell::new() };
    }
    in_own_process(|| {
        let counter = Counter(Store::new(), Store::new());
        let shared = counter.clone();
        // Whichever way destructors are ordered, one of the two runs after the library's.
        let work = move || {
            FIRST.with(|value| _ = value.get_or_init(|| CountOnDrop(shared.clone())));
            shared.count();
            LAST.with(|value| _ = value.get_or_init(|| CountOnDrop(shared.clone())));
        };
        thread::spawn(work).join().unwrap();
        assert_eq!(counter.0.zscore("k", "outer"), Some(3.0));
        assert_eq!(counter.1.zmscore("k", ["direct", "nested"]), [Some(3.0); 2]);
    });
}
