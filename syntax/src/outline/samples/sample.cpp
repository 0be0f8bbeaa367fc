#include "needle.h"

namespace shop {

/// A card.
template <typename T>
class Card : public Payable {
public:
    explicit Card(T number);
    ~Card();
    bool charge(int amount) const;
    const T &number() const { return number_; }

private:
    T number_ = "needle";
};

using Cards = std::vector<Card<int>>;

// Charges.
template <typename T>
bool Card<T>::charge(int amount) const {
    auto local = needle(); // needle
    return local > amount;
}

}  // namespace shop

int needle() { return 1; }
