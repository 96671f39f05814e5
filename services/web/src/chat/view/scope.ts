import type { Conversation } from "@longline/client";
import type { Chat } from "../model/chat.js";
import type { Timeline } from "../model/timeline.js";

/** What every part of an open conversation is given. */
export interface Scope {
  chat: Chat;
  conversation: Conversation;
  timeline: Timeline;
}
