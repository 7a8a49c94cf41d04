//! NCCL's RAS reports in text and JSON, beside a log with a timeout, which makes lagging ranks count.
#![no_main]

const LOG: &[u8] = b"[rank0]:[E506 07:08:09.000000000 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective \
    operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600001 \
    milliseconds before timing out.\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    firstfault::fuzzing::analyze(&[("ras.txt", data), ("train.log", LOG)]);
});
