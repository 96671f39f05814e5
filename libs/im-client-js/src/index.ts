export { Client, type MessageInit, type SendOptions, type Target } from "./client.js";
export { LonglineError, type Recovery } from "./errors.js";
export type { Init } from "./frames.js";
export { directConversation, randomId } from "./ids.js";
export type { Updates } from "./inbox.js";
export type { Options, Start, WebSocketLike } from "./options.js";
export { memoryStorage, webStorage, type ClientStorage } from "./storage.js";
export { StreamedText } from "./streamed-text.js";
export type { UploadOptions } from "./upload.js";

export * from "./gen/longline/v1/events.js";
export * from "./gen/longline/v1/frames.js";
export * from "./gen/longline/v1/requests.js";
export * from "./gen/longline/v1/state.js";
