/** An error as a sentence. */
export function explain(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 3);
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power] ?? ""}`;
}

type Time = number | bigint;

function formatter(options: Intl.DateTimeFormatOptions): (at: Time) => string {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (at) => format.format(Number(at));
}

export const formatTime = formatter({ timeStyle: "short" });
export const formatDateTime = formatter({ dateStyle: "medium", timeStyle: "short" });
const formatDate = formatter({ dateStyle: "long" });
const formatShortDate = formatter({ month: "short", day: "numeric" });

export const isSameDay = (a: Time, b: Time) =>
  new Date(Number(a)).toDateString() === new Date(Number(b)).toDateString();
export const formatDay = (at: Time) => (isSameDay(at, Date.now()) ? "Today" : formatDate(at));
export const formatRecent = (at: Time) => (isSameDay(at, Date.now()) ? formatTime(at) : formatShortDate(at));
export const plural = (count: number, noun: string) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
