import { useEffect, useState } from "preact/hooks";
import { explain } from "../shared/format.js";

/** Loads now and then again and again, never two at once. After a failure, the last value stays. */
export function usePoll<Value>(load: () => Promise<Value>, everyMs: number, inputs: unknown[]) {
  const [state, setState] = useState<{ value?: Value; problem: string }>({ problem: "" });
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer: number | undefined;
    let stopped = false;
    const poll = async () => {
      const outcome = await load().then(
        (value) => ({ value, problem: "" }),
        (error: unknown) => ({ problem: explain(error) }),
      );
      if (stopped) return;
      setState((old) => ({ ...old, ...outcome }));
      timer = window.setTimeout(() => void poll(), everyMs);
    };
    void poll();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [round, ...inputs]);
  return { ...state, reload: () => setRound((count) => count + 1) };
}
