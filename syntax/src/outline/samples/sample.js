import { needle } from "./shop";
const fs = require("fs");

export const LIMIT = 10;

/** A card. */
export class Card extends Payable {
  number = "needle";
  onPaid = () => {};

  async charge(amount) {
    const local = `paid ${needle()}`; // needle
    return local;
  }
}

// Refunds.
export const refund = async (card, amount) => {
  const local = 1;
};

const handlers = {
  paid: function (event) {},
  failed() {},
};

module.exports.audit = function (card) {};

function* needle() {}
