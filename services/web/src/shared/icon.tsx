import type { ButtonHTMLAttributes } from "preact";

const circle = (x: number, y: number, r: number) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  attach: "M18 8v7a6 6 0 0 1-12 0V7a4 4 0 0 1 8 0v8a2 2 0 0 1-4 0V8",
  back: "M15 5l-7 7 7 7",
  check: "M5 13l4 4L19 7",
  checks: "M2 13l4 4L16 7M12 16l1 1L23 7",
  clock: `${circle(12, 12, 8)}M12 8v4l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  down: "M6 10l6 6 6-6",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  friends: `${circle(10, 8, 3.5)}M3 20c0-7 14-7 14 0M19 8v6M16 11h6`,
  group: `${circle(9, 8, 3.5)}M2.5 20c0-7 13-7 13 0M16 5c3 1 3 5 0 6M18 14.5c2 1 3.5 2.5 3.5 5.5`,
  info: `${circle(12, 12, 9)}M12 11v5M12 8v.01`,
  muted: "M4 10v4h3l5 4V6l-5 4zM16 10l4 4M20 10l-4 4",
  pin: "M9 4h6v6l3 4H6l3-4zM12 14v6",
  plus: "M12 5v14M5 12h14",
  react: `${circle(12, 12, 9)}M8.5 14c2 3 5 3 7 0M9 9.5v.5M15 9.5v.5`,
  recall: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  reply: "M9 6l-5 5 5 5M4 11h10c4 0 6 3 6 7",
  send: "M12 19V5M6 11l6-6 6 6",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name, label }: { name: IconName; label?: string }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" role="img" aria-label={label} aria-hidden={!label}>
      {label && <title>{label}</title>}
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton({ icon, label, ...rest }: { icon: IconName; label: string } & ButtonHTMLAttributes) {
  return (
    <button type="button" class="icon-button" title={label} aria-label={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
