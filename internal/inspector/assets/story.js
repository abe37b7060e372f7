import { count, number } from "./format.js";
const branches = {
    diverged: "Branched: the client edited, regenerated, or went on without a turn",
    reset: "Started again from nothing",
    restored: "Went back to the earlier branch",
};
const commits = {
    abandoned: "The client left this tool loop, and it was accepted as far as it got.",
    aborted: "The user stopped this reply, and went on from it.",
    history: "A request brought these messages along as earlier conversation.",
    host: "A host called the model itself, and committed this turn.",
    import: "This turn was imported from another tool's transcript.",
};
const callNames = { turn: "model", side: "side call", summary: "summary model", engine: "engine model", host: "given to the host" };
function describeView({ data, entries }) {
    const total = (runs = []) => runs.reduce((sum, run) => sum + run.count, 0);
    const changes = Object.entries({
        dropped: total(data.dropped),
        "back again": total(data.restored),
        "in another form": data.wordings?.length ?? 0,
        added: entries?.count ?? 0,
    }).flatMap(([what, n]) => (n > 0 ? [`${count(n, "message")} ${what}`] : []));
    return `The client's history has ${changes.join(", ") || "its added messages elsewhere"}.`;
}
export class Story {
    rows = [];
    calls = [];
    points = [];
    compactions = [];
    unplotted;
    inherits = false;
    turns = [];
    committed = [];
    requests = new Map();
    leases = new Map();
    open;
    summaryCalls = [];
    context = 0;
    contextAt = new Map();
    add(mark) {
        switch (mark.type) {
            case "step.admitted":
                this.admit(mark);
                break;
            case "prompt.planned":
                this.plan(mark);
                break;
            case "model.replied":
            case "model.failed":
                this.answer(mark);
                break;
            case "step.failed":
                this.notice(mark, "failed", "bad", `The request failed: ${mark.data.reason}`);
                if (!this.open?.replied)
                    this.open = undefined;
                break;
            case "turn.committed":
                this.commit(mark);
                break;
            case "compaction.recorded":
                this.compact(mark);
                break;
            case "compaction.undone":
                this.undo(mark);
                break;
            case "session.branched":
                this.branch(mark);
                break;
            default:
                this.followEngines(mark);
                this.annotate(mark);
        }
    }
    isOpen(row) {
        return this.open?.row === row;
    }
    followEngines(mark) {
        if (mark.type === "engine.advanced") {
            const { engine, through, timings = [] } = mark.data;
            const steps = timings.map(({ point, micros }) => ({ name: point, hint: `A call to ${engine}`, ms: micros / 1000 }));
            (this.committed[through - 1] ?? this.turns.at(-1))?.steps.push(...steps);
        }
        else if (mark.type === "engine.failed") {
            const { engine, operation, cause, quarantined } = mark.data;
            this.notice(mark, "engine failed", "bad", `${engine} failed in ${operation}${quarantined ? ", and was quarantined" : ""}: ${cause}`);
        }
        else if (mark.type === "lease.accepted") {
            const step = { name: `lease: ${mark.data.purpose}`, hint: `Held by ${mark.data.holder} for ${mark.data.engine}`, tone: "good" };
            this.leases.set(mark.id, { step, since: Date.parse(mark.time) });
            this.current(mark).steps.push(step);
        }
        else if (mark.type === "lease.released") {
            const lease = this.leases.get(mark.data.lease);
            if (lease)
                Object.assign(lease.step, { ms: Date.parse(mark.time) - lease.since, tone: "" });
            if (mark.data.expired)
                this.notice(mark, "lease expired", "warn", "A lease expired before its holder released it.");
        }
    }
    annotate(mark) {
        if (mark.type === "session.created" && mark.data.origin) {
            const { length = 0, engine } = mark.data.origin;
            const shares = [length > 0 && count(length, "message"), engine && `the engine ${engine.id}`].filter(Boolean).join(" and ");
            const row = this.note(mark, "Started from another session", `It shares ${shares || "no messages"}`);
            this.inherits = length > 0;
            if (this.inherits)
                row.moment = "start";
        }
        else if (mark.type === "engine.chosen") {
            this.note(mark, mark.data.engine ? `Chose the engine ${mark.data.engine.id}` : "Went back to the slot's engine", "");
        }
        else if (mark.type === "engine.revoked") {
            this.note(mark, "Went back to the slot's engine", `${mark.data.engine.id} was uninstalled, or chosen in another deployment`);
        }
        else if (mark.type === "session.restored") {
            this.note(mark, "Restored from an export", `of session ${mark.data.sessionId}`);
        }
        else if (mark.type === "command.answered") {
            this.note(mark, mark.data.command, mark.data.answer);
        }
        else if (mark.type === "entry.pinned") {
            this.note(mark, mark.data.pinned ? "Pinned a message" : "Unpinned a message", "").entries = { last: mark.data.entry, count: 1 };
        }
        else if (mark.type === "transcript.rewritten") {
            this.note(mark, `Rewrote ${count(Object.keys(mark.data.entries).length, "message")}`, `by ${mark.data.engine}`);
        }
        else if (mark.type === "subagent.prepared") {
            const { mode, childKey } = mark.data;
            const name = childKey?.replace(/.*\/.*\//, "…/") ?? "deleted or rolled back since";
            const row = newRow(mark, mode === "fork" ? "Forked" : "Started a sub-agent", name);
            this.rows.push(childKey === undefined ? row : { ...row, child: childKey });
        }
        else if (mark.type === "view.changed") {
            this.notice(mark, mark.data.dropped || mark.data.restored ? "view changed" : "", "", describeView(mark));
        }
        else if (mark.type === "turn.pruned") {
            this.notice(mark, "pruned", "warn", `The turn outgrew its room, so later prompts cut ${count(Object.keys(mark.data.entries).length, "message")} of it.`);
        }
        else if (mark.type === "compaction.skipped") {
            this.summaryCalls = [];
            const [label, tone] = mark.data.failed ? ["compaction failed", "bad"] : ["not compacted", ""];
            this.notice(mark, label, tone, `A compaction changed nothing: ${mark.data.reason ?? "no reason was given"}`);
        }
    }
    admit(mark) {
        const open = this.extend(mark, (mark.data.replaces ?? 0) + (this.open?.rounds ?? 0));
        open.rounds = mark.entries?.rounds ?? 0;
        if (mark.entries)
            this.requests.set(mark.entries.last, open.row);
    }
    branch(mark) {
        const { length, reason, sideCall } = mark.data;
        this.context = this.contextAt.get(length) ?? 0;
        const row = this.requests.get(sideCall ?? "");
        if (!row)
            return void this.note(mark, branches[reason] ?? "Branched", `The transcript has ${count(length, "message")}`);
        if (row.kind === "side")
            return;
        Object.assign(row, { kind: "side", name: "Side call" });
        row.notices.push({ label: "side call", tone: "", text: "This was taken for a turn, until the client went on without it." });
        while (this.points.at(-1)?.row === row)
            this.points.pop();
    }
    sideRow(mark) {
        const last = this.rows.at(-1);
        const row = last?.kind === "side" && last.ordinal === undefined ? last : newRow(mark, "", "");
        if (row !== last)
            this.rows.push(row);
        const name = row.calls.length === 0 ? "Side call" : count(row.calls.length + 1, "side call");
        return Object.assign(row, { kind: "side", name, title: name });
    }
    note(mark, title, subtitle) {
        const row = newRow(mark, title, subtitle);
        this.rows.splice(this.open ? this.rows.lastIndexOf(this.open.row) : this.rows.length, 0, row);
        return row;
    }
    current(mark) {
        return this.turns.at(-1) ?? this.rows.at(-1) ?? this.note(mark, "Before the first turn", "");
    }
    notice(mark, label, tone, text, { notices } = this.current(mark)) {
        if (!notices.some((notice) => notice.text === text))
            notices.push({ label, text, tone });
    }
    extend(mark, replaces = 0) {
        if (!this.open) {
            const ordinal = this.turns.length + 1;
            const row = { ...newRow(mark, "", ""), kind: "turn", ordinal, name: `Turn ${number(ordinal)}` };
            this.open = { row, tokens: 0, replied: false, rounds: 0 };
            this.turns.push(row);
            this.rows.push(row);
        }
        const { row } = this.open;
        const entries = mark.entries;
        if (mark.type !== "prompt.planned")
            row.moment ??= mark.id;
        if (entries) {
            row.title ||= entries.asked ?? "";
            row.entries = { last: entries.last, count: (row.entries?.count ?? 0) - replaces + entries.count };
            row.subtitle = entries.said ?? row.subtitle;
            this.open.tokens += entries.tokens;
        }
        return this.open;
    }
    plan(mark) {
        const plan = mark.data;
        const row = plan.purpose === "side" ? this.sideRow(mark) : plan.purpose === "host" ? this.extend(mark).row : this.current(mark);
        const step = { name: callNames[plan.purpose ?? "turn"], hint: `A call to ${plan.model || plan.engine}` };
        if (plan.purpose === "host")
            step.untimed = true;
        const call = { id: mark.id, ordinal: this.calls.length + 1, time: Date.parse(mark.time), plan, row, step };
        step.call = call;
        if (plan.purpose === "summary")
            this.summaryCalls.push(call);
        if (!plan.purpose || plan.purpose === "host") {
            row.steps.push({
                name: "assemble",
                hint: `A call to ${plan.engine}`,
                ms: (plan.assembleMicros ?? 0) / 1000,
                tone: plan.degraded ? "warn" : "",
            });
            this.plot({ row, call, tokens: plan.tokens });
        }
        row.steps.push(step);
        row.calls.push(call);
        this.calls.push(call);
        const notice = (label, tone, text) => this.notice(mark, label, tone, text, row);
        if (plan.degraded)
            notice("fallback", "warn", `Legacy stood in for the selected engine: ${plan.degraded}`);
        if (plan.trimmed)
            notice("trimmed", "warn", `To fit the budget, the host cut or left out ${count(plan.trimmed, "message")} that no summary covers.`);
        if (plan.excerpted) {
            row.notices = row.notices.filter((notice) => notice.label !== "turn cut");
            const text = `Call ${call.ordinal} had ${count(plan.excerpted, "message")} of this turn's tool rounds cut or left out.`;
            notice("turn cut", "warn", text);
        }
        if (plan.imagesDropped)
            notice("images dropped", "warn", `The prompt had markers for ${count(plan.imagesDropped, "attachment")}.`);
        if (plan.lost)
            notice("not carried", "", `The backend's API has no place for: ${plan.lost.join(", ")}.`);
        if (plan.adapted)
            notice("adapted", "", `Left out or renamed, since the model refuses it: ${plan.adapted.trim().replaceAll("\n", ", ")}.`);
        if (plan.resultsPruned)
            notice("results cut", "", `The prompt had excerpts of ${count(plan.resultsPruned, "old tool result")}.`);
        if (plan.repaired)
            notice("repaired", "", `The host made ${count(plan.repaired, "repair")} to the history, so that a model accepts it.`);
    }
    plot(point) {
        this.points.push({ ...point, compaction: this.unplotted });
        this.unplotted = undefined;
    }
    answer(mark) {
        const { prompt } = mark.data;
        const call = this.calls.findLast((c) => (prompt ? c.id === prompt : !c.plan.purpose));
        if (!call)
            return;
        call.step.ms = Date.parse(mark.time) - call.time;
        if (mark.type === "model.failed") {
            call.step.tone = "bad";
            this.notice(mark, "failed", "bad", `Call ${call.ordinal} failed: ${mark.data.message}`, call.row);
            return;
        }
        call.usage = mark.data.usage;
        if (call.plan.purpose === "side")
            call.row.subtitle = mark.entries?.said ?? "";
        for (const { message } of mark.data.results ?? []) {
            const hint = `A call to a tool of ${call.plan.engine}, which the client did not see`;
            call.row.steps.push({ name: `tool: ${message.toolName}`, hint, tone: message.isError ? "warn" : "", untimed: true });
            this.notice(mark, "engine tool", "", `The model called the engine's tool ${message.toolName}. The client did not see that.`);
        }
        if (prompt)
            return;
        const open = this.extend(mark);
        open.replied ||= !mark.data.hidden;
        open.rounds = mark.data.hidden ? open.rounds + (mark.entries?.rounds ?? 0) : 0;
    }
    commit(mark) {
        const { reason, length, idle, replaces } = mark.data;
        const { row, tokens } = this.extend(mark, (replaces ?? 0) + (this.open?.rounds ?? 0));
        const isRoutine = reason === "import" || reason === "host";
        if (reason)
            this.notice(mark, isRoutine ? "" : reason, reason === "abandoned" ? "warn" : "", commits[reason] ?? reason);
        if (idle)
            this.notice(mark, "idle", "", "This heartbeat did nothing, so no later prompt holds it.");
        this.context += idle ? 0 : tokens;
        this.contextAt.set(length, this.context);
        if (this.points.at(-1)?.row !== row && isRoutine)
            this.plot({ row, tokens: { history: this.context } });
        this.committed.push(row);
        this.open = undefined;
    }
    compact(mark) {
        const calls = this.summaryCalls.splice(0);
        const compaction = { ...mark.data, earlier: this.compactions.findLast((row) => !row.compaction?.undone)?.compaction };
        const ordinal = this.compactions.length + 1;
        const row = this.note(mark, `Compaction ${ordinal}`, mark.entries?.said ?? "");
        Object.assign(row, { kind: "compaction", name: row.title, ordinal, compaction, calls, steps: calls.map((call) => call.step) });
        this.context = compaction.tokensAfter;
        this.compactions.push(row);
        this.unplotted = row;
    }
    undo(mark) {
        const row = this.compactions.find((r) => r.compaction?.summary.id === mark.data.summary);
        if (row?.compaction) {
            row.compaction.undone = true;
            row.notices.push({ label: "undone", tone: "", text: "This compaction was undone." });
            this.context += row.compaction.tokensBefore - row.compaction.tokensAfter;
        }
        this.note(mark, "Undid a compaction", row?.name ?? "");
    }
}
function newRow(mark, title, subtitle) {
    return { id: mark.id, kind: "note", time: Date.parse(mark.time), name: "", title, subtitle, steps: [], calls: [], notices: [] };
}
