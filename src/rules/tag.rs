//! The tags that steer the readers and analyzers. A rule may have others, which only `explains` sees.

macro_rules! tags {
    ($($(#[$doc:meta])* $tag:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Tag {
            $($(#[$doc])* $tag,)*
        }

        impl Tag {
            const ALL: &[Self] = &[$(Self::$tag,)*];

            /// As it is written in a rule file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$tag => $name,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$tag),)*
                    _ => None,
                }
            }
        }
    };
}

tags! {
    // How lines are read.
    /// Starts or continues a traceback or stack dump, so the lines below it are parsed too.
    Block = "block",
    /// A row of a launcher's table, held until its `Record` comes.
    Field = "field",
    /// The row that completes an entry of that table.
    Record = "record",
    /// A record that heads one rank's output.
    Section = "section",
    /// Names the rank of the stack dumps below it.
    StackHeading = "stack-heading",
    /// Starts a table of `nvidia-smi`.
    GpuTable = "gpu-table",
    /// Starts a table of `sacct`.
    AccountingTable = "accounting-table",
    /// One of NCCL's COLL lines, which are only counted.
    NcclCall = "nccl-call",
    /// A step whose loss or gradient is NaN or infinite.
    NonFinite = "non-finite",
    /// An exception whose real error is printed further down.
    ErrorBelow = "error-below",

    // What a job says of itself.
    /// Ties a process to its rank or host.
    Identity = "identity",
    /// Is printed once each time that the job starts.
    Start = "start",
    /// Gives a piece of software's version.
    Version = "version",
    /// Sets an environment variable.
    Variable = "variable",
    /// Names the accelerator.
    DeviceModel = "device-model",
    /// Shows that some ranks' output is left out of the log.
    Filter = "filter",
    /// A checkpoint was saved.
    Checkpoint = "checkpoint",
    /// A step was skipped, and the loss scale lowered.
    Overflow = "overflow",
    /// A server answered a request.
    Served = "served",
    /// The work is complete.
    Finished = "finished",
    /// A process is leaving in good order.
    OrderlyExit = "orderly-exit",
    /// Is printed as a process leaves, whether or not it failed.
    ExitHook = "exit-hook",

    // Launchers and schedulers.
    /// Is printed by a launcher.
    Launcher = "launcher",
    /// The launcher itself got a signal.
    LauncherSignal = "launcher-signal",
    /// The launcher stops its remaining workers.
    Stop = "stop",
    /// Names the process that the launcher saw fail first.
    FirstFailure = "first-failure",
    /// Reports how a process ended.
    Exit = "exit",
    /// An exit with a code other than zero.
    ExitCode = "exit-code",
    Sigkill = "sigkill",
    Sigterm = "sigterm",
    Sigabrt = "sigabrt",
    Sigsegv = "sigsegv",
    Sigbus = "sigbus",
    Sigill = "sigill",
    /// An exit that is the whole batch job's.
    JobStatus = "job-status",
    /// The scheduler says that the batch job succeeded.
    JobSucceeded = "job-succeeded",
    /// A scheduler's summary below the job's output.
    Footer = "footer",
    /// The job was ended from outside.
    Ending = "ending",
    /// An ending whose line does not say why.
    Cancellation = "cancellation",
    /// The scheduler lost a node.
    NodeFailure = "node-failure",
    /// The scheduler goes on to send the tasks SIGTERM.
    CleanUp = "clean-up",
    /// The job goes on to send itself SIGKILL.
    KillsItself = "kills-itself",
    /// Comes with many failures, and says nothing about this one.
    Routine = "routine",
    /// The batch script could not run a command.
    ShellError = "shell-error",
    /// The shell says that a command died of a signal.
    ShellReport = "shell-report",

    // Errors.
    /// Only passes on another process's failure.
    Wrapper = "wrapper",
    /// Counts only where it ends its log and nothing else failed.
    LastWords = "last-words",
    /// The program refused its arguments.
    UsageError = "usage-error",
    /// A file or data set is not there.
    MissingInput = "missing-input",
    /// The program chose to exit.
    SelfExit = "self-exit",
    /// Says that a process aborted, and not why.
    AbortReport = "abort-report",
    /// Says that a process crashed, and not why.
    CrashReport = "crash-report",
    /// A data loader's worker died.
    WorkerDied = "worker-died",
    /// The kernel or scheduler killed a process for its memory.
    OomKill = "oom-kill",
    /// The program stopped on NaN.
    Diverged = "diverged",
    /// A general term, which gives a category to a message that no rule knows.
    Vocabulary = "vocabulary",
    /// A term for waiting for, or losing, another process.
    SecondHand = "second-hand",
    /// A term for another program's exit.
    ExitReport = "exit-report",
    /// A term for the complaint of a tool such as `mv`.
    ScriptError = "script-error",

    // GPUs and their nodes.
    /// An out-of-memory error that states the allocator's sizes.
    AllocatorNumbers = "allocator-numbers",
    /// A row of `torch.cuda.memory_summary`.
    MemorySummary = "memory-summary",
    /// Names the module in which memory ran out.
    OomModule = "oom-module",
    /// No device was found.
    NoGpu = "no-gpu",
    /// Is raised by a later call than the one at fault.
    CudaAsync = "cuda-async",
    /// Is how an earlier CUDA error shows in another library.
    CudaSurface = "cuda-surface",
    /// May stand for another CUDA error.
    CudaMasked = "cuda-masked",
    /// An assertion in a GPU kernel.
    KernelAssertion = "kernel-assertion",
    /// A timeout after which the program aborts its own GPU kernel.
    TrapsKernel = "traps-kernel",
    /// A fault of the hardware.
    GpuFault = "gpu-fault",
    /// The driver's Xid record.
    Xid = "xid",
    /// An Xid that a program's mistake causes.
    XidApplication = "xid-application",
    /// A record that mostly follows from another.
    XidFollows = "xid-follows",
    /// The operating system's record of a crash.
    KernelCrash = "kernel-crash",
    /// A transport error, which a peer's death causes too.
    RemoteFault = "remote-fault",
    /// NCCL's bare result code.
    NcclResult = "nccl-result",

    // Waits.
    /// The process waited for another.
    Timeout = "timeout",
    /// The process lost another.
    PeerClosed = "peer-closed",
    /// What it lost was the rendezvous store.
    StoreClosed = "store-closed",
    /// The timeout was in a collective.
    InCollective = "in-collective",
    /// The timeout was at start-up.
    RendezvousWait = "rendezvous-wait",
    /// Its communicator was aborted.
    Aborted = "aborted",
    /// NCCL's watchdog itself hangs.
    WatchdogStuck = "watchdog-stuck",
    /// Gives the last enqueued and completed collectives.
    Counters = "counters",
    /// A rank was told to dump its flight recorder.
    DumpSignal = "dump-signal",
    /// Says only that some rank is missing.
    Absence = "absence",
    /// Names the missing ranks.
    NamesAbsent = "names-absent",
    /// Heads a list of missing ranks.
    ListsAbsent = "lists-absent",
    /// An entry of that list.
    AbsentEntry = "absent-entry",
    /// Its ranks count within a process group.
    GroupLocal = "group-local",
    /// Heads one collective in PyTorch's desync report.
    DesyncSequence = "desync-sequence",
    /// A row of that report.
    DesyncStarted = "desync-started",
    /// Ranks disagree about a collective.
    Mismatch = "mismatch",
    /// Gives both sides of the disagreement.
    Fingerprint = "fingerprint",
    /// Gives two ranks' numbers of parameters.
    Parameters = "parameters",
    /// Its writer's parameters differ from rank 0's.
    DiffersFromFirst = "differs-from-first",
    /// Is raised by the rank that received the wrong size.
    ReceiverAborts = "receiver-aborts",

    // Lines of NCCL's RAS report.
    RasGroup = "ras-group",
    RasHeading = "ras-heading",
    RasCount = "ras-count",
    RasRank = "ras-rank",
    RasError = "ras-error",
    RasMissing = "ras-missing",
    RasUnreachable = "ras-unreachable",
    RasProcess = "ras-process",

    // Given by analyzers and the resolver, never by a rule.
    /// No rule knows the error.
    Unclassified = "unclassified",
    /// The job may have got past it.
    Doubted = "doubted",
    /// A cause only if there is no other.
    LastResort = "last-resort",
    /// The last error line of a log that shows no cause.
    LastError = "last-error",
    /// The scheduler's status of the job, with nothing to explain it.
    BareStatus = "bare-status",
    /// May only follow from the job's end.
    Aftermath = "aftermath",
    /// A node's own record.
    NodeState = "node-state",
    /// Follows from another finding.
    Explained = "explained",
    /// Whom the launcher blames.
    Opinion = "opinion",
    /// Somewhere to look, when there is no cause.
    Lead = "lead",
    /// The top finding of an inconclusive report.
    Summary = "summary",
    /// Makes a healthy job's headline say that it is slow.
    Slow = "slow",
    /// A warning that a healthy job's headline mentions, if it is the first.
    Measured = "measured",
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TagSet([u64; Tag::ALL.len().div_ceil(64)]);

impl TagSet {
    pub fn contains(self, tag: Tag) -> bool {
        self.0[tag as usize / 64] & 1 << (tag as usize % 64) != 0
    }

    pub fn insert(&mut self, tag: Tag) {
        self.0[tag as usize / 64] |= 1 << (tag as usize % 64);
    }

    pub fn iter(self) -> impl Iterator<Item = Tag> {
        Tag::ALL.iter().copied().filter(move |&tag| self.contains(tag))
    }
}

impl FromIterator<Tag> for TagSet {
    fn from_iter<I: IntoIterator<Item = Tag>>(tags: I) -> Self {
        let mut set = Self::default();
        tags.into_iter().for_each(|tag| set.insert(tag));
        set
    }
}
