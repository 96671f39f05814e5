import { useRef, useState } from "preact/hooks";
import type { Api } from "./api.js";
import { Bans } from "./bans.js";
import { Devices } from "./devices.js";
import { record, type Sample } from "./history.js";
import { Overview } from "./overview.js";
import { usePoll } from "./use-poll.js";
import { Users } from "./users.js";

const TABS = ["Overview", "Users", "Devices", "Bans"] as const;

export function Console({ api, onSignOut }: { api: Api; onSignOut: () => void }) {
  const [tab, setTab] = useState<(typeof TABS)[number]>("Overview");
  const samples = useRef<Sample[]>([]);
  // Polled here, so that the charts go on while another tab is shown.
  const sample = async () => {
    const cluster = await api.cluster();
    samples.current = record(samples.current, cluster, performance.now());
    return cluster;
  };
  const { value: cluster, problem } = usePoll(sample, 1000, [api]);
  const gateways = cluster?.gateways ?? [];
  return (
    <>
      <header class="top">
        <img src="icon.svg" alt="" width={28} height={28} />
        <h1>Longline console</h1>
        <nav>
          {TABS.map((name) => (
            <button key={name} aria-current={name === tab} onClick={() => setTab(name)}>
              {name}
            </button>
          ))}
        </nav>
        <button class="button small" onClick={onSignOut}>
          Sign out
        </button>
      </header>
      <div role="status">{problem && <p class="banner">These figures are not current. {problem}</p>}</div>
      <main class="page stack">
        {tab === "Overview" && cluster && <Overview cluster={cluster} samples={samples.current} />}
        {tab === "Users" && <Users api={api} gateways={gateways} />}
        {tab === "Devices" && <Devices api={api} gateways={gateways} />}
        {tab === "Bans" && <Bans api={api} />}
      </main>
    </>
  );
}
