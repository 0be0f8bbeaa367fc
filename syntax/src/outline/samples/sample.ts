import { needle } from "./shop";

/** A card. */
@Entity()
export abstract class Card<T> implements Payable {
  @Input() number: string = "needle";
  expiry?: Date;

  @Logged()
  charge(amount: number): boolean {
    const local = `paid ${needle()}`; // needle
    return true;
  }

  abstract refund(): void;
}

export interface Gateway {
  name: string;
  send(card: Card<string>): void;
}

export type Cards = Card<string>[];

enum State {
  Open = 1,
}

namespace Registry {
  export const LIMIT = 10;
  export function needle(): void {}
}
