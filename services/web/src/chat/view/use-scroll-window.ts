// Keeps a list of any length cheap: only a window of its rows is in the page. The window slides as the
// user nears an edge, and the row that they are looking at is held in place.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Timeline } from "../model/timeline.js";

/** Several screens of even the shortest rows, so that a slide never lands near the other edge. */
const WINDOW = 200;
const STEP = 50;
const NEAR_EDGE_PX = 800;
const AT_END_PX = 24;

export function useScrollWindow(timeline: Timeline) {
  const ref = useRef<HTMLDivElement>(null);
  /** The seq of the window's first row; unset while the window follows the end of the log. */
  const [from, setFrom] = useState<bigint>();
  const anchor = useRef<{ row: HTMLElement; top: number } | undefined>(undefined);
  const jumpTarget = useRef<bigint | undefined>(undefined);
  /** As last seen or set. A scroll event that finds it unchanged was not the user's. */
  const knownTop = useRef(0);

  const { rows } = timeline;
  const lastStart = Math.max(rows.length - WINDOW, 0);
  const start = from === undefined ? lastStart : Math.min(timeline.indexOf(from), lastStart);
  const following = from === undefined;

  const rowElements = () => [...(ref.current?.querySelectorAll<HTMLElement>("[data-seq]") ?? [])];

  const measure = (list: HTMLElement) => {
    knownTop.current = list.scrollTop;
    const row = rowElements().find((each) => each.offsetTop >= list.scrollTop);
    anchor.current = row && { row, top: row.offsetTop };

    const below = list.scrollHeight - list.scrollTop - list.clientHeight;
    const nearTop = list.scrollTop < NEAR_EDGE_PX;
    if (nearTop && start === 0) timeline.loadOlder();
    if (below < AT_END_PX && start === lastStart) setFrom(undefined);
    else if (nearTop && start > 0) setFrom(rows[Math.max(start - STEP, 0)]?.seq);
    else if (below < NEAR_EDGE_PX && start < lastStart) setFrom(rows[Math.min(start + STEP, lastStart)]?.seq);
    else setFrom(rows[start]?.seq);
  };

  const settle = () => {
    const list = ref.current;
    if (!list?.clientHeight) return;
    const target = rowElements().find((row) => row.dataset.seq === jumpTarget.current?.toString());
    jumpTarget.current = undefined;
    // The user has just left the end, and the scroll event is still to come.
    const hasLeft = list.scrollTop < Math.min(knownTop.current, list.scrollHeight - list.clientHeight) - AT_END_PX;
    if (target) {
      target.scrollIntoView({ block: "center" });
      target.focus({ preventScroll: true });
    } else if (following && !hasLeft) {
      list.scrollTop = list.scrollHeight;
    } else if (anchor.current?.row.isConnected) {
      const moved = anchor.current.row.offsetTop - anchor.current.top;
      if (moved) list.scrollTop = topBeforeRender + moved;
    }
    measure(list);
  };

  // Read before the rows change: removing some can make the browser clamp it.
  const topBeforeRender = ref.current?.scrollTop ?? 0;
  const latestSettle = useRef(settle);
  latestSettle.current = settle;
  useLayoutEffect(settle);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => latestSettle.current());
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);

  return {
    ref,
    start,
    shown: rows.slice(start, start + WINDOW),
    reachesEnd: start === lastStart,
    following,
    onScroll: () => {
      if (ref.current && ref.current.scrollTop !== knownTop.current) measure(ref.current);
    },
    toEnd: () => {
      knownTop.current = 0;
      setFrom(undefined);
    },
    /** Does nothing for a row that has not been loaded. */
    jumpTo: (seq: bigint) => {
      const index = timeline.indexOf(seq);
      if (rows[index]?.seq !== seq) return;
      jumpTarget.current = seq;
      if (index >= start && index < start + WINDOW) settle();
      else setFrom(rows[Math.max(index - WINDOW / 2, 0)]?.seq);
    },
  };
}
