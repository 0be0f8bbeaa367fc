require "needle"

module Shop
  # A card.
  class Card < Payable
    # The most.
    LIMIT = 10

    def charge(amount)
      # needle
      local = "needle #{needle}"
      local > amount
    end

    def self.needle
    end
  end
end
