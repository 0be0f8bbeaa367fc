using Shop.needle;

namespace Shop.Billing;

/// <summary>A card.</summary>
[Serializable]
public class Card : IPayable
{
    private const int Limit = 10;
    public event Action Paid;
    public string Number { get; set; }

    public Card(string number)
    {
        var local = needle(); // needle
    }

    [Obsolete]
    public string needle() => $"needle {needle()}";

    public static Card operator +(Card a, Card b) => a;
}

public interface IGateway
{
    void Send(Card card);
}

public record Receipt(int Amount);

public struct Point {}

public enum State { Open, Paid }

public delegate void Handler(Card card);
