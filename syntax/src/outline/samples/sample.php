<?php
namespace Shop\Billing;

use Shop\needle;

const LIMIT = 10;

/** A card. */
#[Entity]
final class Card implements Payable
{
    public const KIND = 'needle';
    private string $number = '';

    public function charge(int $amount): string
    {
        $local = needle(); // needle
        return "paid {$this->needle()}";
    }
}

interface Gateway
{
    public function send(Card $card);
}

trait Audited {}

enum State
{
    case Open;
}

function needle() {}
