//! What `collect --stacks` reads from /proc and py-spy. Each form feed starts another process, and a vertical tab its
//! next text: `stat`, the path that it waits on, `/proc/locks`, `mounts` and py-spy's dump.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let processes = text.split('\x0c').take(8).map(|process| {
        let mut texts = process.split('\x0b');
        std::array::from_fn(|_| texts.next().unwrap_or_default())
    });
    firstfault::fuzzing::analyze_captures(&Vec::from_iter(processes));
});
