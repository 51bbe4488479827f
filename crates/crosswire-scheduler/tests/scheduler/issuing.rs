//! The issuer, call by call.

use crate::table::Work::{Cuda, Download, Gate, Host, Upload, Vulkan};
use crosswire_scheduler::*;

use crate::graphs::*;
use crate::table::*;

type TestIssuer = Issuer<&'static str>;

fn start(graph: &Graph) -> (TestIssuer, PipelineId) {
    let mut issuer = Issuer::new(&LANES);
    let pipeline = issuer.add_pipeline(graph.planned().into());
    (issuer, pipeline)
}

/// Issues a lane's next ticket, and describes it: `run:batches` for each part, then the waits.
fn issue_with(issuer: &mut TestIssuer, lane: Lane, failures: Vec<(RunId, &'static str)>) -> String {
    let mut ticket = issuer.next(lane).expect("a ticket");
    let part = |part: &Part| {
        let batches: String = part
            .batches
            .iter()
            .map(|batch| batch.0.to_string())
            .collect();
        format!("{}:{batches}", part.run.number())
    };
    let waits = ticket
        .waits()
        .iter()
        .map(|wait| format!("<{} {}", wait.lane(), wait.value()));
    let words: Vec<String> = ticket.parts().iter().map(part).chain(waits).collect();
    ticket.signal(|_| Ok::<_, ()>(())).unwrap();
    issuer.finish(ticket, failures);
    words.join(" ")
}

fn issue(issuer: &mut TestIssuer, lane: Lane) -> String {
    issue_with(issuer, lane, Vec::new())
}

fn complete(issuer: &mut TestIssuer) {
    LANES
        .into_iter()
        .for_each(|lane| issuer.progress(lane, u64::MAX));
}

fn stall(issuer: &TestIssuer, run: RunId) -> String {
    issuer.stall(run, None).unwrap().to_string()
}

/// One CUDA step that uses a persistent resource, after a gate if `gated`.
fn persistent(access: fn(ResourceId) -> Access, gated: bool) -> Graph {
    let mut graph = Graph::new(&LANES);
    let cache = graph.resource("cache", Lifetime::Persistent, Space::Device);
    let gate = gated.then(|| graph.step("tokens", Gate, []));
    graph.step("use", Cuda, [access(cache)]);
    gate.into_iter().for_each(|gate| graph.after(gate));
    graph
}

const KEY: [SharedKey; 1] = [SharedKey(7)];

// shader -> closure
#[test]
fn a_run_goes_from_pending_to_done() {
    let (mut issuer, pipeline) = start(&chains(1, &[Vulkan, Cuda]));
    let run = issuer.submit(pipeline, &[]);
    assert_eq!(
        stall(&issuer, run),
        r#"the Vulkan lane stopped at value 0: step "a0" of run 0 is ready, and waits for a thread"#
    );
    assert!(issuer.next(CUDA).is_none() && issuer.next(Lane::HOST).is_none());
    assert_eq!(issue(&mut issuer, VULKAN), "0:0");
    assert_eq!(issuer.run_status(run), RunStatus::Pending);
    assert_eq!(issue(&mut issuer, CUDA), "0:1 <Vulkan 1");
    assert!(matches!(issuer.run_status(run), RunStatus::Issued(tokens) if tokens.len() == 2));
    assert_eq!(
        issuer.status(run, StepId(1)),
        Status::Issued(issuer.watch(CUDA).unwrap())
    );

    issuer.progress(VULKAN, 1);
    let stall = issuer.stall(run, Some(StepId(1))).unwrap();
    assert_eq!(
        (stall.lane, stall.reached, stall.awaited, stall.why),
        (CUDA, 0, Some(1), StallReason::OnDevice)
    );
    assert_eq!(
        (issuer.status(run, StepId(0)), issuer.take_finished()),
        (Status::Done, vec![])
    );
    issuer.progress(CUDA, 1);
    assert_eq!(
        (issuer.run_status(run), issuer.take_finished()),
        (RunStatus::Done, vec![run])
    );
    assert_eq!((issuer.watch(CUDA), issuer.take_finished()), (None, vec![]));
}

// gate0 -> layer0 -> layer1 <- gate1
#[test]
fn a_stage_goes_out_whole_when_its_gates_are_open() {
    let mut graph = Graph::new(&LANES);
    let gates = [graph.step("gate0", Gate, []), graph.step("gate1", Gate, [])];
    let first = graph.add_step(Cuda.step("layer0", []).after(gates[0]));
    graph.add_step(Cuda.step("layer1", []).after(gates[1]).after(first));
    let (mut issuer, pipeline) = start(&graph);
    let [early, late] = [(); 2].map(|()| issuer.submit(pipeline, &[]));

    issuer.open_gate(late, gates[1]);
    assert!(!issuer.has_work(CUDA));
    issuer.open_gate(late, gates[0]);
    issuer.fail_gate(late, gates[0], "too late to count");
    assert_eq!(issue(&mut issuer, CUDA), "1:23");
    issuer.open_gate(early, gates[0]);
    assert_eq!(issue(&mut issuer, CUDA), "0:2");
    assert_eq!(
        stall(&issuer, early),
        r#"gate "gate1" of run 0 has not been opened"#
    );
}

// shader -> closure, four times
#[test]
fn runs_are_held_only_while_more_are_on_the_device() {
    let (mut issuer, pipeline) = start(&chains(1, &[Vulkan, Cuda]));
    issuer.submit(pipeline, &[]);
    issuer.submit(pipeline, &[]);
    assert_eq!(issue(&mut issuer, VULKAN), "0:0 1:0");
    assert_eq!(issue(&mut issuer, CUDA), "0:1 1:1 <Vulkan 1");
    let held = issuer.submit(pipeline, &[]);
    assert_eq!(
        (issuer.held(), issuer.has_work(VULKAN)),
        (vec![held], false)
    );
    complete(&mut issuer);
    assert_eq!(issue(&mut issuer, VULKAN), "2:0");
}

// shader -> closure, with sixteen runs in flight, which start as groups of six, six and four
#[test]
fn uneven_groups_grow_to_half_of_the_runs_in_flight() {
    let (mut issuer, pipeline) = start(&chains(1, &[Vulkan, Cuda]));
    let mut submit_and_issue = |finished: u64, count| {
        [VULKAN, CUDA]
            .into_iter()
            .for_each(|lane| issuer.progress(lane, finished));
        let mut issued = 0;
        for submitted in 1..=count {
            issuer.submit(pipeline, &[]);
            // Only at the start do submissions outrun the lane's thread.
            if issuer.has_work(VULKAN) && (finished > 0 || submitted == count) {
                issued += issue(&mut issuer, VULKAN).split(' ').count();
                issue(&mut issuer, CUDA);
            }
        }
        issued
    };
    assert_eq!([6, 6, 4].map(|count| submit_and_issue(0, count)), [6, 6, 0]);
    let later = [(1, 6), (2, 6), (3, 8)].map(|(finished, count)| submit_and_issue(finished, count));
    assert_eq!(later, [8, 8, 8]);
}

// shader -> closure
#[test]
fn runs_that_come_while_a_group_is_being_issued_make_no_small_group() {
    for is_refused in [false, true] {
        let (mut issuer, pipeline) = start(&chains(1, &[Vulkan, Cuda]));
        let [first, _] = [(); 2].map(|()| issuer.submit(pipeline, &[]));
        let mut ticket = issuer.next(VULKAN).unwrap();
        let late = issuer.submit(pipeline, &[]);
        let why = issuer.stall(late, None).unwrap().why;
        assert_eq!(why, StallReason::BeingIssued);
        if is_refused {
            issuer.finish(ticket, vec![(first, "out of memory")]);
            assert_eq!(issue(&mut issuer, VULKAN), "2:0");
        } else {
            ticket.signal(|_| Ok::<_, ()>(())).unwrap();
            issuer.finish(ticket, Vec::new());
            assert_eq!(issuer.held(), [late]);
        }
    }
}

// shader -> closure: eight runs at once, then two at a time
#[test]
fn the_size_of_groups_outlasts_an_idle_gpu_and_then_follows_the_load() {
    let (mut issuer, pipeline) = start(&chains(1, &[Vulkan, Cuda]));
    // Gives how many were still held once all had been submitted.
    let mut burst = |count| {
        for _ in 0..count {
            issuer.submit(pipeline, &[]);
            if issuer.has_work(VULKAN) {
                issue(&mut issuer, VULKAN);
                issue(&mut issuer, CUDA);
            }
        }
        let held = issuer.held().len();
        complete(&mut issuer);
        if held > 0 {
            issue(&mut issuer, VULKAN);
            issue(&mut issuer, CUDA);
            complete(&mut issuer);
        }
        held
    };
    burst(8);
    let held = [2; 10].map(burst);
    assert_eq!(held, [1, 1, 1, 1, 1, 1, 1, 1, 0, 0]);
}

#[test]
fn without_grouping_a_ticket_holds_one_run() {
    let mut issuer = Issuer::new(&LANES);
    let options = Options {
        group_runs: false,
        ..Options::default()
    };
    let pipeline = issuer.add_pipeline(chains(1, &[Vulkan, Cuda]).planned_with(options).into());
    for run in 0..2 {
        issuer.submit(pipeline, &[]);
        issuer.submit(pipeline, &[]);
        assert_eq!(issue(&mut issuer, VULKAN), format!("{run}:0"));
        assert_eq!(issuer.held(), []);
    }
}

// upload -> first and upload -> second, both downloads
#[test]
fn a_wait_is_made_once_unless_its_ticket_never_signals() {
    let mut graph = chains(1, &[Upload]);
    for _ in 0..3 {
        graph.step("copy", Download, [read(ResourceId(0))]);
    }
    let (mut issuer, pipeline) = start(&graph);
    let run = issuer.submit(pipeline, &[]);
    issue(&mut issuer, TRANSFER_A);
    let refused = issuer.next(TRANSFER_B).unwrap();
    assert!(issuer.next(TRANSFER_B).is_none());
    issuer.finish(refused, vec![(run, "out of memory")]);
    assert_eq!(issue(&mut issuer, TRANSFER_B), "0:2 <transfer A 1");
    assert_eq!(issue(&mut issuer, TRANSFER_B), "0:3");
    assert_eq!(issuer.issued(TRANSFER_B), 2);
}

// One layer through one slot. Its closure fails after it has enqueued work, and the next run is
// skipped whole.
#[test]
fn a_slot_is_reused_after_the_last_user_that_was_issued() {
    let (mut issuer, pipeline) = start(&streaming(1, 1));
    let mut gated = streaming(1, 1);
    gated.steps.insert(0, Gate.step("gate", []));
    gated.steps[1].after.push(StepId(0));
    let gated = issuer.add_pipeline(gated.planned().into());
    let [failed, skipped, next] = [pipeline, gated, pipeline].map(|id| issuer.submit(id, &KEY));
    issuer.fail_gate(skipped, StepId(0), "dropped");
    issue(&mut issuer, TRANSFER_A);
    assert!(!issuer.has_work(TRANSFER_A));
    issue_with(&mut issuer, CUDA, vec![(failed, "boom")]);
    assert_eq!(issue(&mut issuer, TRANSFER_A), "2:0 <CUDA 1");
    assert_eq!(issuer.take_finished(), []);
    issue(&mut issuer, CUDA);
    complete(&mut issuer);
    let failure = |error| RunStatus::Failed(Cause::Own(error));
    assert_eq!(
        [failed, skipped, next].map(|run| issuer.run_status(run)),
        [failure("boom"), failure("dropped"), RunStatus::Done]
    );
}

#[test]
fn a_failed_write_poisons_readers_until_it_is_rewritten() {
    let (mut issuer, writer) = start(&persistent(write, true));
    let reader = issuer.add_pipeline(persistent(read, false).planned().into());
    let failed = issuer.submit(writer, &KEY);
    let queued = issuer.submit(reader, &KEY);
    issuer.fail_gate(failed, StepId(0), "dropped");
    issuer.release(failed);
    let later = issuer.submit(reader, &KEY);
    let poisoned = Cause::Poisoned {
        reader: StepId(0),
        resource: ResourceId(0),
        by: "dropped",
    };
    for run in [queued, later] {
        assert_eq!(issuer.run_status(run), RunStatus::Failed(poisoned.clone()));
    }

    let rewrite = issuer.submit(writer, &KEY);
    issuer.open_gate(rewrite, StepId(0));
    let cured = issuer.submit(reader, &KEY);
    assert_eq!([(); 2].map(|()| issue(&mut issuer, CUDA)), ["3:1", "4:0"]);
    complete(&mut issuer);
    assert_eq!(issuer.run_status(cured), RunStatus::Done);
}

// Two pipelines share a cache. The writer's run is the third of all, and its own first.
#[test]
fn a_stall_numbers_a_run_within_its_pipeline() {
    let (mut issuer, writer) = start(&persistent(write, true));
    let reader = issuer.add_pipeline(persistent(read, false).planned().into());
    for _ in 0..2 {
        issuer.submit(reader, &KEY);
    }
    let [gated, behind] = [writer, reader].map(|pipeline| issuer.submit(pipeline, &KEY));
    assert_eq!(
        [gated, behind].map(|run| stall(&issuer, run)),
        [
            r#"gate "tokens" of run 0 has not been opened"#,
            r#"gate "tokens" of run 0 of another pipeline has not been opened"#
        ]
    );
}

#[test]
fn a_forgotten_key_is_clean() {
    let (mut issuer, pipeline) = start(&persistent(update, false));
    let run = issuer.submit(pipeline, &KEY);
    let refused = issuer.next(CUDA).unwrap();
    issuer.finish(refused, vec![(run, "out of memory")]);
    issuer.forget(KEY[0]);
    issuer.submit(pipeline, &KEY);
    assert_eq!(issue(&mut issuer, CUDA), "1:0");
}

// download -> host step          another host step
#[test]
fn host_steps_go_oldest_first_and_never_twice_at_once() {
    let mut graph = chains(1, &[Download, Host]);
    graph.step("other", Host, []);
    let (mut issuer, pipeline) = start(&graph);
    let runs = [(); 2].map(|()| issuer.submit(pipeline, &[]));
    issue(&mut issuer, TRANSFER_B);
    let other = issuer.next_host(false).unwrap();
    assert_eq!((other.run(), other.step()), (runs[0], StepId(2)));
    assert!(issuer.next_host(false).is_none());

    issuer.progress(TRANSFER_B, 1);
    let older = issuer.next_host(true).unwrap();
    assert_eq!((older.run(), older.step()), (runs[0], StepId(1)));
    assert_eq!(
        stall(&issuer, runs[1]),
        r#"host step "a1" of run 0 has not returned"#
    );
    issuer.finish_host(other, Ok(()));
    assert!(issuer.next_host(true).is_none());
    assert_eq!(issuer.next_host(false).unwrap().run(), runs[1]);
}

// upload -> upload -> upload -> upload, and the second is followed by a host step
#[test]
fn the_watcher_wakes_for_host_steps_and_ends_of_runs() {
    let mut graph = chains(1, &[Upload, Upload, Upload, Upload]);
    graph.add_step(Host.step("log", []).after(StepId(1)));
    let (mut issuer, pipeline) = start(&graph);
    issuer.submit(pipeline, &[]);
    let watched = [(); 4].map(|()| {
        issue(&mut issuer, TRANSFER_A);
        issuer.watch(TRANSFER_A).unwrap().value()
    });
    assert_eq!(watched, [1, 2, 2, 2]);
    issuer.progress(TRANSFER_A, 2);
    assert_eq!(issuer.watch(TRANSFER_A).unwrap().value(), 4);
}

#[test]
fn after_a_loss_every_run_fails_and_finishes() {
    let (mut issuer, pipeline) = start(&chains(1, &[Cuda]));
    let issued = issuer.submit(pipeline, &[]);
    issue(&mut issuer, CUDA);
    issuer.lose("lost");
    let later = issuer.submit(pipeline, &[]);
    assert_eq!(issuer.take_finished(), [later]);
    complete(&mut issuer);
    assert_eq!(issuer.take_finished(), [issued]);
    for run in [issued, later] {
        assert_eq!(
            issuer.run_status(run),
            RunStatus::Failed(Cause::Own("lost"))
        );
        assert_eq!(
            issuer.status(run, StepId(0)),
            Status::Failed(Cause::Own("lost"))
        );
    }
}

// 20,000 gates in a row, opened last to first: no call may recurse along them.
#[test]
fn long_chains_settle_and_released_runs_are_ignored() {
    let mut graph = Graph::new(&LANES);
    let first = graph.step("gate", Gate, []);
    (1..20_000).fold(first, |last, _| {
        graph.add_step(Gate.step("gate", []).after(last))
    });
    let (mut issuer, pipeline) = start(&graph);
    let run = issuer.submit(pipeline, &[]);
    issuer.release(run);
    (0..20_000)
        .rev()
        .for_each(|gate| issuer.open_gate(run, StepId(gate)));
    assert_eq!(issuer.take_finished(), [run]);
    issuer.open_gate(run, first);
    issuer.fail_gate(run, first, "gone");
    assert_eq!(
        (issuer.stall(run, None), issuer.take_finished()),
        (None, vec![])
    );
}
